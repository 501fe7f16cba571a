"""A replay of the run with one edit made."""

from __future__ import annotations

import copy
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from benchlib.analysis.advice.case import Case, call_ns, grouped, line_of
from benchlib.analysis.critical_path.graph import Graph
from benchlib.analysis.critical_path.replay import without_host_work
from benchlib.model.calls import Line
from benchlib.model.timeline import Command

PROFILING_NS = 6_000
"""What NVIDIA's driver adds to the call of each command on a queue with profiling."""


class _HostWork(NamedTuple):
    """One thread's, in order."""

    edges: list[int]
    starts: list[int]
    ends: list[int]


class Trial:
    """It starts from the given lengths of the edges, or else from the run as it would have been
    unobserved, so that a gain holds there."""

    def __init__(self, case: Case, graph: Graph, lengths: list[float] | None = None) -> None:
        self._case, self._graph = case, graph
        self._lengths = lengths or [edge[2] + edge[4] for edge in graph.edges]
        self._awaiting = set(graph.awaiting)
        self._wait_for = {
            id: index
            for index, wait in enumerate(case.timeline.waits)
            for id in wait.after
            if wait.call not in ("wait", "poll")
        }
        """The wait of each blocking transfer."""
        self._work: defaultdict[int | None, _HostWork] = defaultdict(lambda: _HostWork([], [], []))
        self._work_before: dict[int, int] = {}
        moments, hosts = graph.moments, [subject.role == "host" for subject in graph.subjects]
        for node, index in enumerate(graph.deciding[1:], 1):
            before, _, _, _, _, subject = graph.edges[index]
            if hosts[subject]:
                work = self._work[graph.subjects[subject].thread]
                work.edges.append(index)
                work.starts.append(moments[before])
                work.ends.append(moments[node])
                self._work_before[node] = index
        if lengths is None:
            self._take_out_own_cost()
        self._unchanged_ns = graph.replay(self._lengths)
        self._at_most_ns = math.inf
        self.unexplained_ns = 0
        """The part of the gain that was waiting for nobody knows what, and may stay."""

    def _take_out_own_cost(self) -> None:
        case = self._case
        devices, each_ns = case.snapshot.devices, case.timeline.call_overhead_ns
        charging = {
            (d, q)
            for d, device in enumerate(devices)
            for q, queue in enumerate(device.queues)
            if queue.profiling_added and "NVIDIA" in device.platform
        }
        for command in case.commands:
            self._shorten_before(self._graph.call_of_command.get(command.id or 0, 0), each_ns)
            if (command.device, command.queue) in charging:
                self.hasten(command, PROFILING_NS)
            if command.hashing_ns and command.track and (since := command.returned_ns):
                self.remove_work(command.track.thread, since, since + command.hashing_ns)
        for wait in case.timeline.waits:
            if wait.call in ("finish", "wait"):
                self.remove_work(wait.track.thread, wait.end_ns, wait.end_ns + each_ns)
        for call in case.timeline.objects:
            since = call.end_ns
            self.remove_work(call.track.thread, since, since + each_ns + call.hashing_ns)

    def edited(self, edit: Callable[[Trial], None]) -> Trial:
        trial = copy.copy(self)
        trial._lengths = self._lengths[:]
        edit(trial)
        return trial

    def gain_ns(self) -> int:
        return round(min(self._unchanged_ns - self._graph.replay(self._lengths), self._at_most_ns))

    def halfway(self, unchanged: Trial) -> Trial:
        """With half of what this edit has saved."""
        trial = copy.copy(self)
        pairs = zip(self._lengths, unchanged._lengths, strict=True)
        trial._lengths = [(edited + length) / 2 for edited, length in pairs]
        trial._at_most_ns /= 2
        return trial

    # ---- Commands and waits

    def speed_up(self, command: Command, saved_ns: float) -> None:
        for index in self._graph.edges_of_command.get(command.id or 0, ()):
            self._shorten(index, saved_ns)

    def run_faster(self, commands: Iterable[Command], factor: float = math.inf) -> None:
        for command in commands:
            self.speed_up(command, command.duration_ns * (1 - 1 / factor))

    def remove(self, commands: Collection[Command]) -> None:
        """With their calls, their waits, and their share of their lines' host work."""
        for command in commands:
            self.speed_up(command, math.inf)
            if (wait := self._wait_for.get(command.id or 0)) is not None:
                self.remove_wait(wait)
            else:
                self.hasten(command, call_ns(command))
        for line, gone in grouped(commands, line_of).items():
            if line and (sampled := self._case.lines.get(line)) and sampled.commands:
                each_ns = sampled.work_ns / sampled.commands - self._mean_call_ns(gone)
                self.save_before(gone, max(each_ns, 0) * len(gone))

    def hasten(self, command: Command, ns: int) -> None:
        """Shorten the call that enqueued it, and so its wait to start."""
        called = self._graph.call_of_command.get(command.id or 0)
        for index in self._graph.edges_of_command.get(command.id or 0, ()):
            if (edge := self._graph.edges[index])[0] == called:
                self._shorten(index, min(ns, max(edge[2], 0)))
        if command.track and command.called_ns is not None and command.id not in self._wait_for:
            start = command.called_ns
            self.remove_work(command.track.thread, start, start + min(ns, call_ns(command)))

    def _mean_call_ns(self, commands: Collection[Command]) -> float:
        """Samples take the calls that did not block for host work."""
        calls = (c for c in commands if c.id not in self._wait_for)
        return sum(call_ns(c) for c in calls) / len(commands)

    def remove_wait(self, wait: int) -> None:
        """`wait` is an index into the timeline's."""
        for index in self._graph.edges_of_wait[wait]:
            self._lengths[index] = -math.inf if index in self._awaiting else 0
        self.unexplained_ns += self._case.timeline.waits[wait].unexplained_ns

    def postpone_wait(self, wait: int, ns: int) -> None:
        """Until after this much of the host work that follows it."""
        edges = self._graph.edges_of_wait[wait]
        for index in () if self._awaiting.isdisjoint(edges) else edges:
            self._lengths[index] = self._lengths[index] - ns if index in self._awaiting else 0

    def remove_builds(self, spans: Iterable[tuple[int, int]]) -> None:
        graph, wanted = self._graph, set(spans)
        for index, (start, end, *_) in enumerate(graph.edges):
            if (graph.moments[start], graph.moments[end]) in wanted:
                self._lengths[index] = 0

    # ---- Host work

    def remove_work(self, thread: int, start_ns: int, end_ns: int) -> None:
        edges, starts, ends = self._work[thread]
        for at in range(bisect_right(ends, start_ns), len(edges)):
            if starts[at] >= end_ns:
                break
            self._shorten(edges[at], min(ends[at], end_ns) - max(starts[at], start_ns))

    def save_before(self, commands: Iterable[Command], ns: float) -> None:
        """Host work that was spent on the way to these commands, more where the way was long."""
        nodes = {self._graph.call_of_command.get(command.id or 0, 0) for command in commands}
        edges = [self._work_before[node] for node in nodes if node in self._work_before]
        whole_ns = sum(self._lengths[index] for index in edges)
        for index in edges if whole_ns else ():
            self._lengths[index] *= max(1 - ns / whole_ns, 0)

    def remove_anywhere(self, ns: int) -> None:
        """Host work of which nobody knows when it was done."""
        self._at_most_ns = ns
        for index in self._work_before.values():
            self._shorten(index, math.inf)

    def remove_lines(self, lines: Collection[Line], ns: int) -> None:
        """`ns` of sampled time, of which only the part on the critical path can be gained."""
        graph, samples = self._graph, [sample for line in lines for sample in line.moments]
        if not samples:
            self.remove_anywhere(ns)
            return
        critical, exposed_ns = {edge[1] for edge in graph.critical_path()}, 0.0
        for line in lines:
            kept = [sample for sample in line.moments if sample[1] >= graph.moments[0]]
            hits = sum(self._node_after(*sample) in critical for sample in kept)
            exposed_ns += line.work_ns * (hits / len(kept) if kept else not line.moments)
        self._at_most_ns = ns * exposed_ns / sum(line.work_ns for line in lines)

        # Nor can more be gained than from all host work between the first sample and the last.
        for thread, own in grouped(samples, lambda sample: sample[0]).items():
            margin_ns = ns // len(samples)
            self.remove_work(thread, min(own)[1] - margin_ns, max(own)[1] + margin_ns)

    def _node_after(self, thread: int, moment: int) -> int | None:
        """The end of the host work that a thread was doing at that moment."""
        work = self._work[thread]
        at = bisect_right(work.ends, moment)
        return self._graph.edges[work.edges[at]][1] if at < len(work.edges) else None

    def remove_account(self, path: str) -> None:
        case = self._case
        self._lengths = without_host_work(
            case.snapshot, self._graph, self._lengths, lambda other: other == path
        )

    def _shorten_before(self, node: int, ns: float) -> None:
        if (index := self._work_before.get(node)) is not None:
            self._shorten(index, ns)

    def _shorten(self, index: int, ns: float) -> None:
        if (length := self._lengths[index]) > 0:
            self._lengths[index] = max(length - ns, 0)
