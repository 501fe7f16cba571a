"""A replay: the run's graph with some of its steps shortened. It answers what-if and advice."""

from __future__ import annotations

import copy
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.saved_time import SavedTime
from benchlib.analysis.critical_path.subjects import Subject
from benchlib.model.calls import Line
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Command, Wait

PROFILING_NS = 6_000
"""What NVIDIA's driver adds to the call of each command on a queue with profiling."""

Edit = Callable[["Replay"], None]


class _HostWork(NamedTuple):
    """One thread's stretches of host work, in order."""

    edges: list[int]
    starts: list[int]
    ends: list[int]


class Replay:
    """The run with the `baseline` edit made. Further edits are made on copies, and gain over it."""

    def __init__(self, snapshot: Snapshot, baseline: Edit) -> None:
        self._snapshot, self._timeline = snapshot, snapshot.timeline
        self._graph = graph.build(snapshot)
        self._baseline = list(map(float, self._graph.lengths))  # Faster to add than large integers.
        self._lengths = self._baseline
        self._wait_for = {
            id: index
            for index, wait in enumerate(self._timeline.waits)
            if wait.call not in ("wait", "poll")
            for id in wait.after
        }
        """By the id of each blocking transfer, the index of its wait."""
        self._work: defaultdict[int, _HostWork] = defaultdict(lambda: _HostWork([], [], []))
        self._work_before: dict[int | None, int] = {}
        """By node, the edge of host work that ends in it."""
        self._find_host_work()
        self._charging: set[tuple[int, int]] = set()
        """The devices and queues from whose calls `PROFILING_NS` has been taken."""
        self._most_gain_ns = math.inf
        self.unexplained_ns = 0
        """The part of the gain that was waiting of unknown cause, and may stay."""
        baseline(self)
        self.baseline_ns = self._graph.end_ns(self._lengths)

    def _find_host_work(self) -> None:
        run, moments = self._graph, self._graph.moments
        by_subject = [None if s.thread is None else self._work[s.thread] for s in run.subjects]
        for node, (_, _, of_work) in enumerate(run.costs[1:], 1):
            if work := by_subject[of_work]:
                edge = self._work_before[node] = run.deciding[node]
                work.edges.append(edge)
                work.starts.append(moments[run.befores[edge]])
                work.ends.append(moments[node])

    def edited(self, edit: Edit) -> Replay:
        replay = copy.copy(self)
        replay._lengths = self._baseline[:]
        edit(replay)
        return replay

    def gain_ns(self) -> int:
        return round(min(self.baseline_ns - self._graph.end_ns(self._lengths), self._most_gain_ns))

    def half_gain_ns(self, gain_ns: int) -> int:
        """The gain if each step saved only half of what the edit took off it."""
        if gain_ns + 1 >= self._most_gain_ns:  # Half of an edit gains at least half as much.
            return round(self._most_gain_ns / 2)
        halves = [(a + b) * 0.5 for a, b in zip(self._lengths, self._baseline, strict=True)]
        return round(min(self.baseline_ns - self._graph.end_ns(halves), self._most_gain_ns / 2))

    def remove_own_cost(self) -> None:
        """Make it the run as it would have been without benchlib."""
        timeline, each_ns = self._timeline, self._timeline.call_overhead_ns
        self._charging = charging = {
            (d, q)
            for d, device in enumerate(self._snapshot.devices)
            for q, queue in enumerate(device.queues)
            if queue.profiling_added and "NVIDIA" in device.platform
        }
        self._shorten(self._work_before_calls(self._graph.call_of_command), each_ns)
        for command in timeline.commands:
            if charging and (command.device, command.queue) in charging:
                self.hasten(command, PROFILING_NS)
            if command.hashing_ns and command.track and (since := command.returned_ns):
                self.remove_work(command.track.thread, since, since + command.hashing_ns)
        for wait in timeline.waits:
            if wait.call in ("finish", "wait"):
                self.remove_work(wait.track.thread, wait.end_ns, wait.end_ns + each_ns)
        for call in timeline.objects:
            since = call.end_ns
            self.remove_work(call.track.thread, since, since + each_ns + call.hashing_ns)

    def scale(self, factor_of: Callable[[Subject], float]) -> None:
        """Multiply the time that is spent on each subject."""
        run, lengths = self._graph, self._lengths
        factors = list(map(factor_of, run.subjects))
        for edge, node in enumerate(run.afters):
            of_lag, work_ns, of_work = run.costs[node]
            lengths[edge] = (lengths[edge] - work_ns) * factors[of_lag] + work_ns * factors[of_work]

    # ---- Commands and waits

    def speed_up(self, command: Command, saved_ns: float) -> None:
        self._shorten(self._graph.edges_of_command(command), saved_ns)

    def run_faster(self, commands: Iterable[Command], factor: float = math.inf) -> None:
        saved = 1 - 1 / factor
        for command in commands:
            self._shorten(self._graph.edges_of_command(command), command.duration_ns * saved)

    def remove(self, commands: Collection[Command]) -> None:
        """Take them out with their calls, their waits, and their share of their lines' work."""
        by_line, calls_ns = defaultdict(list), Counter[tuple[str, int] | None]()
        for command in commands:
            self._shorten(self._graph.edges_of_command(command), math.inf)
            where = (command.source.file, command.source.line) if command.source else None
            by_line[where].append(command)
            if (wait := self._wait_for.get(command.id or 0)) is not None:
                self.remove_wait(wait)
            else:
                ns, charged = call_ns(command), (command.device, command.queue) in self._charging
                self._shorten_call(command, max(ns - charged * PROFILING_NS, 0))
                calls_ns[where] += ns  # Samples take the calls that did not block for host work.
        sampled = {(n.file, n.line): n for n in self._snapshot.lines if n.line and n.host_ns}
        for where, gone in by_line.items():
            if where and (line := sampled.get(where)) and line.commands:
                share_ns = line.work_ns * len(gone) / line.commands
                self.save_before(gone, max(share_ns - calls_ns[where], 0))

    def hasten(self, command: Command, ns: int) -> None:
        """Shorten the call that enqueued it, and so its wait to start."""
        run, called = self._graph, self._graph.call_of_command.get(command.id)
        for edge in run.edges_of_command(command):
            if run.befores[edge] == called:
                self._shorten([edge], min(ns, max(run.lag_ns(edge), 0)))
        if command.id not in self._wait_for:
            self._shorten_call(command, min(ns, call_ns(command)))

    def _shorten_call(self, command: Command, ns: int) -> None:
        if command.track and (start_ns := command.called_ns) is not None:
            self.remove_work(command.track.thread, start_ns, start_ns + ns)

    def remove_wait(self, wait: int) -> None:
        """Take out the wait that has this index in the timeline."""
        self._wait_less(wait, math.inf)
        self.unexplained_ns += self._timeline.waits[wait].unexplained_ns

    def postpone_wait(self, wait: int, ns: int) -> None:
        """Move it behind this much of the host work that follows it."""
        if len(self._graph.edges_of_wait(wait)) > 1:
            self._wait_less(wait, ns)

    def _wait_less(self, wait: int, ns: float) -> None:
        """The wait's own latency goes, and what it waited for may end so much later."""
        run, lengths = self._graph, self._lengths
        for edge in run.edges_of_wait(wait):
            is_own = run.befores[edge] == run.start_of_wait[wait]
            lengths[edge] = 0.0 if is_own else lengths[edge] - ns

    def remove_builds(self, builds: Iterable[Wait]) -> None:
        edges = self._graph.edge_of_build
        self._shorten([edges[build] for build in builds if build in edges], math.inf)

    # ---- Host work

    def remove_work(self, thread: int, start_ns: int, end_ns: int) -> None:
        edges, starts, ends = self._work[thread]
        lengths, first = self._lengths, bisect_right(ends, start_ns)
        for at in range(first, len(edges)):
            since_ns, until_ns = starts[at], ends[at]
            if since_ns >= end_ns:
                break
            if since_ns < start_ns or until_ns > end_ns:
                since_ns, until_ns = max(since_ns, start_ns), min(until_ns, end_ns)
            if (length := lengths[edges[at]]) > 0.0:
                length -= until_ns - since_ns
                lengths[edges[at]] = length if length > 0.0 else 0.0

    def save_before(self, commands: Iterable[Command], ns: float) -> None:
        """Take off host work that led to these commands, more where there was more of it."""
        edges, lengths = self._work_before_calls(c.id for c in commands), self._lengths
        left = max(1 - ns / (sum(map(lengths.__getitem__, edges)) or math.inf), 0)
        for edge in edges:
            lengths[edge] *= left

    def _work_before_calls(self, ids: Iterable[int | None]) -> list[int]:
        """The edges of host work that end in the calls of these commands."""
        edges = map(self._work_before.get, map(self._graph.call_of_command.get, ids))
        return [edge for edge in edges if edge is not None]

    def remove_anywhere(self, ns: int) -> None:
        """Take off host work whose moments are not known. `ns` is its sum over the whole run."""
        self._most_gain_ns = self._graph.covered(ns)
        self._shorten(self._work_before.values(), math.inf)

    def remove_lines(self, lines: Collection[Line]) -> None:
        """Take off their sampled work, of which only the part on the critical path is gained."""
        run, samples = self._graph, sorted(sample for line in lines for sample in line.moments)
        work_ns = sum(line.work_ns for line in lines)
        if not samples:
            self.remove_anywhere(work_ns)
            return
        critical, exposed_ns = set(run.path), 0.0
        for line in lines:
            kept = [(thread, at) for thread, at in line.moments if at >= run.moments[0]]
            hits = sum(self._node_after(*sample) in critical for sample in kept)
            exposed_ns += line.work_ns * (hits / len(kept) if kept else not line.moments)
        self._most_gain_ns = run.covered(work_ns) * exposed_ns / work_ns

        # Nor can more be gained than from all host work between the first sample and the last.
        margin_ns, firsts = run.covered(work_ns) // len(samples), dict(reversed(samples))
        for thread, last_ns in dict(samples).items():
            self.remove_work(thread, firsts[thread] - margin_ns, last_ns + margin_ns)

    def _node_after(self, thread: int, moment: int) -> int | None:
        """The end of the host work that a thread was doing at that moment."""
        work = self._work[thread]
        at = bisect_right(work.ends, moment)
        return self._graph.afters[work.edges[at]] if at < len(work.edges) else None

    def shorten_accounts(self, shares: Mapping[str, float]) -> None:
        """Take off this share of each account's own host work."""
        blocks = defaultdict(list)
        for block in self._timeline.blocks:
            blocks[block.track.thread].append(block)
        for thread, work in self._work.items():
            saved = SavedTime(blocks[thread], shares)
            for edge, start_ns, end_ns in zip(*work, strict=True):
                self._shorten([edge], saved.until(end_ns) - saved.until(start_ns))

    def _shorten(self, edges: Iterable[int], ns: float) -> None:
        lengths = self._lengths
        for edge in edges:
            if (length := lengths[edge]) > 0.0:
                lengths[edge] = length - ns if length > ns else 0.0


def call_ns(command: Command) -> int:
    """The host time in the call that enqueued it."""
    return (command.returned_ns or 0) - (command.called_ns or 0)
