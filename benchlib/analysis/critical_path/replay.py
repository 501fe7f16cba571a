"""A replay: the run's graph with some of its steps shortened. It answers what-if and advice."""

from __future__ import annotations

import copy
import math
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain, pairwise
from operator import attrgetter

from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.nodes import Subject
from benchlib.model import paths
from benchlib.model.calls import Line
from benchlib.model.snapshot import Snapshot
from benchlib.model.sums import grouped
from benchlib.model.timeline import Block, Command, Wait

PROFILING_NS = 6_000
"""What NVIDIA's driver adds to the call of each command on a queue with profiling."""

Edit = Callable[["Replay"], None]


class Replay:
    """The run with the `baseline` edit made. Further edits are made on copies, and gain over it."""

    def __init__(self, snapshot: Snapshot, baseline: Edit) -> None:
        self._snapshot, self._timeline = snapshot, snapshot.timeline
        self._graph = run = graph.build(snapshot)
        self._own_lags, self._other_lags, self._works = self._baseline = run.lengths()
        self._host_work = run.host_work
        self._after_call = {run.owns[node]: node for node in chain(*self._host_work.values())}
        """By the node of an enqueue call, the node whose lag is the time in that call."""
        self._most_gain_ns = math.inf
        self.unexplained_ns = 0
        """The part of the gain that was waiting of unknown cause, and may stay."""
        baseline(self)
        self.baseline_ns = self._end_ns(*self._baseline)

    def edited(self, edit: Edit) -> Replay:
        replay = copy.copy(self)
        replay._own_lags, replay._other_lags, replay._works = map(list.copy, self._baseline)
        edit(replay)
        return replay

    def gain_ns(self) -> int:
        end_ns = self._end_ns(self._own_lags, self._other_lags, self._works)
        return round(min(self.baseline_ns - end_ns, self._most_gain_ns))

    def half_gain_ns(self, gain_ns: int) -> int:
        """The gain if each step saved only half of what the edit took off it."""
        if gain_ns + 1 >= self._most_gain_ns:  # Half of an edit gains at least half as much.
            return round(self._most_gain_ns / 2)
        halves = map(_halfway, self._baseline, (self._own_lags, self._other_lags, self._works))
        return round(min(self.baseline_ns - self._end_ns(*halves), self._most_gain_ns / 2))

    def _end_ns(self, own_lags: list[float], other_lags: list[float], works: list[float]) -> int:
        run, moments = self._graph, [float(self._graph.moments[0])]
        nodes = zip(run.owns, own_lags, run.others, other_lags, works, strict=True)
        next(nodes)
        for own, own_lag, other, other_lag, work in nodes:
            ready, also = moments[own] + own_lag, moments[other] + other_lag
            moments.append((ready if ready > also else also) + work)
        return round(moments[-1])

    def remove_own_cost(self) -> None:
        """Make it the run as it would have been without benchlib."""
        timeline, each_ns = self._timeline, self._timeline.call_overhead_ns
        charging = {
            (d, q)
            for d, device in enumerate(self._snapshot.devices)
            for q, queue in enumerate(device.queues)
            if queue.profiling_added and "NVIDIA" in device.platform
        }
        self._shorten(self._graph.call_of.values(), each_ns)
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
        """Multiply the work that is spent on each subject."""
        factors = list(map(factor_of, self._graph.subjects))
        for node, (_, _, of_work) in enumerate(self._graph.costs):
            self._works[node] *= factors[of_work]

    # ---- Commands and waits

    def speed_up(self, command: Command, saved_ns: float) -> None:
        self._shorten(_nodes(self._graph.end_of, [command]), saved_ns)

    def run_faster(self, commands: Collection[Command], factor: float = math.inf) -> None:
        self._shorten_delays(commands, 1 - 1 / factor)
        for node in _nodes(self._graph.end_of, commands):
            self._works[node] /= factor

    def remove_builds(self, builds: Iterable[Wait], warmed_up: Iterable[Command]) -> None:
        """With the warm-ups of these launches, each of which ends just before its launch runs."""
        run = self._graph
        warmups = (run.owns[end] for end in _nodes(run.end_of, warmed_up))
        for node in chain(self._ends_of(builds), warmups):
            self._works[node] = 0.0

    def remove(self, commands: Collection[Command]) -> None:
        """Take them out with their calls. What they were queued behind stays, as do warm-ups."""
        self._shorten_delays(commands, 1)
        own_lags, other_lags, works = self._own_lags, self._other_lags, self._works
        for node in _nodes(self._graph.end_of, commands):
            own_lags[node] = other_lags[node] = works[node] = 0.0
        for node in filter(None, map(self._after_call.get, _nodes(self._graph.call_of, commands))):
            own_lags[node] = 0.0

    def _shorten_delays(self, commands: Iterable[Command], share: float) -> None:
        delays = self._graph.delays_by
        for command in commands if delays else ():
            for node, ns in delays.get(command.id, ()):
                self._shorten([node], ns * share)

    def hasten(self, command: Command, ns: int) -> None:
        """Shorten the call that enqueued it, and so its wait to start."""
        owns, lags = self._graph.owns, self._own_lags
        for end in _nodes(self._graph.end_of, [command]):
            first = owns[end] if command.warmup_ns else end
            for node in first, self._after_call.get(owns[first], 0):
                lags[node] -= min(ns, max(lags[node], 0.0))

    def remove_waits(self, waits: Collection[Wait]) -> None:
        for node in self._ends_of(waits):
            self._own_lags[node], self._other_lags[node], self._works[node] = 0.0, -math.inf, 0.0
        self.unexplained_ns += sum(wait.unexplained_ns for wait in waits)

    def postpone_wait(self, wait: Wait, ns: int) -> None:
        """Move it behind this much of the host work that follows it."""
        for node in filter(self._graph.others.__getitem__, self._ends_of([wait])):
            self._other_lags[node] += self._works[node] - ns
            self._own_lags[node] = self._works[node] = 0.0

    def _ends_of(self, waits: Iterable[Wait]) -> Iterator[int]:
        return filter(None, map(self._graph.end_of_wait.get, map(id, waits)))

    # ---- Host work

    def remove_work(self, thread: int, start_ns: int, end_ns: int, share: float = 1) -> None:
        """Take off this share of what a thread did on the host between two moments."""
        nodes, moments, owns = self._host_work[thread], self._graph.moments, self._graph.owns
        for at in range(bisect_right(nodes, start_ns, key=moments.__getitem__), len(nodes)):
            since_ns, until_ns = moments[owns[nodes[at]]], moments[nodes[at]]
            if since_ns >= end_ns:
                break
            self._shorten([nodes[at]], (min(until_ns, end_ns) - max(since_ns, start_ns)) * share)

    def save_before(self, commands: Iterable[Command], ns: float) -> None:
        """Take off host work that led to these commands, more where there was more of it."""
        nodes, works = list(_nodes(self._graph.call_of, commands)), self._works
        left = max(1 - ns / (sum(map(works.__getitem__, nodes)) or math.inf), 0.0)
        for node in nodes:
            works[node] *= left

    def remove_anywhere(self, ns: int) -> None:
        """Take off this much host work, whose moments are not known."""
        self._most_gain_ns = ns
        self._shorten(chain(*self._host_work.values()), math.inf)

    def remove_lines(self, lines: Collection[Line]) -> None:
        """Take off their sampled work, of which only the part on the critical path is gained."""
        run, samples = self._graph, sorted(sample for line in lines for sample in line.moments)
        work_ns = run.covered(sum(line.work_ns for line in lines))
        if not samples:
            self.remove_anywhere(work_ns)
            return
        critical, exposed_ns = set(run.path), 0.0
        for line in lines:
            kept = [(thread, at) for thread, at in line.moments if at >= run.moments[0]]
            hits = sum(self._node_after(*sample) in critical for sample in kept)
            exposed_ns += line.work_ns * (hits / len(kept) if kept else not line.moments)
        self._most_gain_ns = run.covered(round(exposed_ns))

        # Nor can more be gained than from all host work between the first sample and the last.
        margin_ns, firsts = abs(work_ns) // len(samples), dict(reversed(samples))
        for thread, last_ns in dict(samples).items():
            self.remove_work(thread, firsts[thread] - margin_ns, last_ns + margin_ns)

    def _node_after(self, thread: int, moment: int) -> int | None:
        """The end of the host work that a thread was doing at that moment."""
        nodes = self._host_work[thread]
        at = bisect_right(nodes, moment, key=self._graph.moments.__getitem__)
        return nodes[at] if at < len(nodes) else None

    def shorten_accounts(self, shares: Mapping[str, float]) -> None:
        """Take off this share of each account's own host work."""
        blocks = grouped(self._timeline.blocks, attrgetter("track.thread"))
        for thread in self._host_work:
            switches = *_account_switches(blocks[thread]), (self._graph.moments[-1], paths.ROOT)
            for (start_ns, account), (end_ns, _) in pairwise(switches):
                if (share := shares.get(account)) and end_ns > start_ns:
                    self.remove_work(thread, start_ns, end_ns, share)

    def _shorten(self, nodes: Iterable[int], ns: float) -> None:
        """Take it off their work, and any rest off their own lag, which for a host is a call."""
        works, lags = self._works, self._own_lags
        for node in nodes:
            if (left := works[node] - ns) < 0.0:
                lags[node], left = max(lags[node] + left, 0.0), 0.0
            works[node] = left


def _nodes(by_id: Mapping[int | None, int], commands: Iterable[Command]) -> Iterator[int]:
    """Commands that came before a cut have none."""
    return filter(None, map(by_id.get, map(attrgetter("id"), commands)))


def _halfway(old: list[float], new: list[float]) -> list[float]:
    return new if old == new else [(a + b) * 0.5 for a, b in zip(old, new, strict=True)]


def _account_switches(blocks: list[Block]) -> Iterator[tuple[int, str]]:
    """Each moment at which a thread's current account changes, and to which."""
    yield 0, paths.ROOT
    open_blocks: list[Block] = []
    for block in (*blocks, None):
        while open_blocks and (block is None or open_blocks[-1].end_ns <= block.start_ns):
            ended = open_blocks.pop().end_ns
            while open_blocks and open_blocks[-1].end_ns <= ended:  # Tasks' blocks do not nest.
                open_blocks.pop()
            yield ended, open_blocks[-1].account if open_blocks else paths.ROOT
        if block is not None:
            open_blocks.append(block)
            yield block.start_ns, block.account
