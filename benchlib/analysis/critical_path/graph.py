"""Builds a run's graph from its calls, in order of time, so that nodes follow what they need."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from benchlib.analysis.critical_path import delays
from benchlib.analysis.critical_path.nodes import Graph as Graph
from benchlib.analysis.critical_path.queues import BLOCKED_CALL_NS as BLOCKED_CALL_NS
from benchlib.analysis.critical_path.queues import Queue, Queues
from benchlib.analysis.critical_path.sleeps import sleeps
from benchlib.analysis.critical_path.threads import Thread, Threads
from benchlib.analysis.latest import cache_latest
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Command, Wait
from benchlib.runtime.background import no_collection

_Event = tuple[int, Callable[[Any, int], object], Any]
"""A moment, what handles it, and the item of the timeline that it belongs to."""


def has_graph(snapshot: Snapshot) -> bool:
    """Whether it is a run of one process, with a timeline whose times are on the host's clock."""
    timeline = snapshot.timeline
    if len(snapshot.processes) != 1 or snapshot.processes[0].thread is None:
        return False
    kept = bool(timeline.commands or not snapshot.coverage.timed)
    kept &= bool(timeline.waits or not timeline.dropped_waits)
    clocks = [device.clock for device in snapshot.devices]
    aligned = all(clocks) or all(clocks[command.device] for command in timeline.commands)
    return bool(snapshot.elapsed_ns) and kept and aligned


@cache_latest
def build(snapshot: Snapshot) -> Graph:
    """The graph of the part of the run that the timeline covers."""
    with no_collection():
        return _Builder(snapshot).run()


def kept_since(snapshot: Snapshot) -> int:
    """The moment from which the timeline has every command and wait."""
    timeline, since = snapshot.timeline, 0
    if timeline.dropped_commands:
        since = min((c.called_ns for c in timeline.commands if c.called_ns), default=0)
    if timeline.dropped_waits and timeline.waits:
        since = max(since, timeline.waits[0].start_ns)
    return since


class _Builder:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._graph = snapshot, Graph(kept_since(snapshot))
        self._moments = self._graph.moments
        self._queues = Queues(self._graph, snapshot.devices)
        self._threads = Threads(self._graph, self._queues, snapshot)
        self._to_host = [d.clock.to_host if d.clock else int for d in snapshot.devices]
        self._cut = delays.costliest_cut(snapshot)
        self._finishing: dict[int, int] = {}
        """By thread, what its `finish` is waiting for."""

    def run(self) -> Graph:
        graph, queues, threads = self._graph, self._queues, self._threads
        since_ns = self._moments[0]
        for moment, handle, item in self._events(since_ns):
            if moment >= since_ns:
                handle(item, moment)
        end_ns = max(self._snapshot.elapsed_ns or 0, self._moments[threads.main.node])
        # However the run is changed, it is not over before the commands and threads it saw end.
        ended = queues.ended_by(end_ns, queues.by_index.values())
        ended += (node for node in threads.exits if self._moments[node] <= end_ns)
        end = graph.after_all([threads.advance(threads.main, end_ns), *ended])
        graph.fixed_until_ns = threads.fixed_until_ns(end)
        graph.follow_path()
        return graph

    def _events(self, since_ns: int) -> list[_Event]:
        """All that happened, in order.

        At one moment, calls end before others begin, and a wait begins before its command.
        """
        timeline, threads, enqueue = self._snapshot.timeline, self._threads, self._enqueue
        ends: list[_Event] = []
        starts: list[_Event] = []
        instant: list[_Event] = []
        # Another thread's work begins with its first block, which may come before any call.
        for thread, block in {b.track.thread: b for b in reversed(timeline.blocks)}.items():
            starts.append((block.start_ns, threads.get, thread))
        for stops, begin, end in (
            (timeline.waits, self._begin_wait, self._end_wait),
            (timeline.builds, self._begin_wait, self._end_build),
            (sleeps(self._snapshot), threads.fall_asleep, threads.wake),
        ):
            for stop in stops:
                if (end_ns := stop.end_ns) >= since_ns:
                    start_ns = stop.start_ns if stop.start_ns > since_ns else since_ns
                    starts.append((start_ns, begin, stop))
                    (ends if end_ns > start_ns else instant).append((end_ns, end, stop))
        starts += [
            (c.called_ns or 0 if c.track else self._to_host[c.device](c.queued_ns or 0), enqueue, c)
            for c in timeline.commands
        ]
        starts += [(m.called_ns or 0, self._mark, m) for m in timeline.markers if m.track]
        return sorted(ends + starts + instant, key=itemgetter(0))

    def _after(self, ids: tuple[int, ...], node: int = 0) -> int:
        """A node after these commands, and after that node."""
        if len(ids) == 1 and not node:
            return self._graph.end_of.get(ids[0], 0)
        return self._graph.after_all([node, *(self._graph.end_of.get(each, 0) for each in ids)])

    # ---- What threads stand still for

    def _begin_wait(self, wait: Wait, moment: int) -> None:
        self._threads.block(wait.track.thread, moment)
        if wait.queue and (queue := self._queues.by_index.get(wait.queue)):
            self._finishing[wait.track.thread] = queue.drained

    def _end_wait(self, wait: Wait, moment: int) -> None:
        graph, queues, ident = self._graph, self._queues, wait.track.thread
        thread = self._threads.get(ident, moment)
        awaited = self._finishing.pop(ident, 0) or self._after(wait.after)
        if not awaited and wait.blames:  # A flush names no queue and no events.
            awaited = graph.after_all(queues.ended_by(moment, queues.recent))
        if awaited and queues.compete:
            awaited = queues.or_held_up(moment, thread.node, awaited)
        if unexplained_ns := wait.unexplained_ns:
            latency_ns = moment - self._moments[graph.latest((thread.node, awaited))]
            unexplained_ns = max(min(unexplained_ns, latency_ns), 0)
        phases = graph.phases(wait.call, "wait", wait.account, wait.source)
        cost = phases.waking, unexplained_ns, phases.unexplained
        thread.node = graph.end_of_wait[id(wait)] = graph.add(
            moment, cost, thread.node, awaited, "wait"
        )
        thread.blocked, thread.call_end_ns = False, 0

    def _end_build(self, build: Wait, moment: int) -> None:
        graph, thread = self._graph, self._threads.get(build.track.thread, moment)
        subject = graph.phases(build.call, "build", build.account, build.source).compiling
        cost = subject, moment - self._moments[thread.node], subject
        thread.node = graph.end_of_wait[id(build)] = graph.add(moment, cost, thread.node)
        thread.blocked = False

    # ---- Commands

    def _mark(self, marker: Command, moment: int) -> None:
        graph, queue = self._graph, self._queues.by_index[marker.device, marker.queue]
        calling = graph.phases(marker.name, "sync", marker.account, marker.source).calling
        thread = self._threads.call(marker, moment, calling)
        before = self._after(marker.after, queue.barrier if marker.after else queue.drained)
        graph.end_of[marker.id] = end = graph.after_all((thread.node if thread else 0, before))
        self._queues.add(queue, end, is_barrier=marker.name == "barrier")

    def _enqueue(self, command: Command, moment: int) -> None:
        graph, queues, device = self._graph, self._queues, command.device
        phases = graph.phases(command.name, command.kind, command.account, command.source)
        queue, calling = queues.by_index[device, command.queue], phases.calling
        thread = self._threads.call(command, moment, calling)
        called = thread.node if thread else 0

        end_ns = self._to_host[device](command.end_ns or 0)
        start_ns, warmup_ns = end_ns - command.duration_ns, command.warmup_ns
        before = self._after(command.after, queue.barrier) if command.after else queue.barrier
        if queues.compete:
            before = queues.or_held_up(start_ns - warmup_ns, called, before, device)
        if queues.compete or (self._cut and not queue.ends):
            before = self._delayed(command, start_ns - warmup_ns, called, before)
        running = calling, command.duration_ns, phases.running
        if warmup_ns:
            compiling = calling, warmup_ns, phases.compiling
            end = graph.add(
                end_ns, running, graph.add(start_ns, compiling, called, before, "warm-up")
            )
        else:
            end = graph.add(end_ns, running, called, before, "start")

        graph.call_of[command.id], graph.end_of[command.id] = called, end
        queues.add(queue, end)
        queues.note_end(queue, end)
        if thread and not thread.blocked and thread.call_end_ns - moment > BLOCKED_CALL_NS:
            self._end_slow_call(thread, queue)

    def _delayed(self, command: Command, start_ns: int, called: int, before: int) -> int:
        """What it starts after: `before`, or a step for the commands that have held it up."""
        graph, timeline = self._graph, self._snapshot.timeline
        ready_ns = max(self._moments[called], self._moments[before])
        if (late_ns := start_ns - ready_ns) <= 2 * BLOCKED_CALL_NS:
            return before
        others = list(delays.ran_before(timeline.commands, command, late_ns))
        held_ns = sum(ns for _, ns in others)
        if self._cut and not self._queues.by_index[command.device, command.queue].ends:
            op, cut_ns = self._cut
            phases = graph.phases(op.name, op.kind, "", op.source)
            held_ns = min(held_ns + cut_ns, late_ns)
        elif 2 * held_ns > late_ns:
            first, _ = max(others, key=itemgetter(1))
            phases = graph.phases(first.name, first.kind, first.account, first.source)
        else:
            return before
        cost = phases.calling, held_ns, phases.running
        step = graph.add(ready_ns + held_ns, cost, graph.after_all((called, before)))
        for other, ns in others:
            graph.delays_by[other.id].append((step, ns))
        return step

    def _end_slow_call(self, thread: Thread, queue: Queue) -> None:
        """Tie the return of a slow enqueue to the command whose end seems to have freed it.

        A driver blocks an enqueue when its queue is full, or to copy from pageable memory.
        """
        called_ns, returned_ns = self._moments[thread.node], thread.call_end_ns
        freed = self._queues.last_end(returned_ns, queue.ends)
        if returned_ns - self._moments[freed] < (returned_ns - called_ns) // 2:
            cost = thread.call_subject, 0, thread.call_subject
            thread.node = self._graph.add(returned_ns, cost, thread.node, freed, "enqueue")
