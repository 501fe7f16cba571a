"""Builds a run's graph from its calls, in order of time, so that each edge leads forwards."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from benchlib.analysis.critical_path.draft import Draft
from benchlib.analysis.critical_path.queues import BLOCKED_CALL_NS, Queue, Queues
from benchlib.analysis.critical_path.sleeps import sleeps
from benchlib.analysis.critical_path.subjects import Subjects
from benchlib.analysis.critical_path.threads import Thread, Threads
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Block, Command, Wait

_Event = tuple[int, Callable[[Any, int], object], Any]
"""A moment, what handles it, and the item of the timeline that it belongs to."""


class Builder:
    def __init__(self, snapshot: Snapshot, since_ns: int) -> None:
        self.draft, self.subjects = Draft(since_ns), Subjects()
        self.fixed_until_ns = 0
        self.end_of_command: dict[int | None, int] = {}
        self.call_of_command: dict[int | None, int] = {}
        self.start_of_wait: dict[int, int] = {}
        self.end_of_wait: dict[int, int] = {}
        self.edge_of_build: dict[Wait, int] = {}

        self._snapshot, self._since_ns = snapshot, since_ns
        self._moments = self.draft.moments
        self._queues = Queues(self.draft, snapshot.devices)
        main_thread = snapshot.processes[0].thread or 0
        self._threads = Threads(self.draft, self.subjects, self._queues, snapshot, main_thread)
        self._to_host = [d.clock.to_host if d.clock else int for d in snapshot.devices]
        self._starting, self._warming = self.draft.new_latencies(), self.draft.new_latencies()
        self._waking = self.draft.new_latencies(is_waking=True)
        self._freeing = self.draft.new_latencies(is_waking=True)
        self._finishing: dict[int, list[int]] = {}
        """By thread, what its `finish` is waiting for."""

    def run(self) -> None:
        for moment, handle, item in self._events():
            if moment >= self._since_ns:
                handle(item, moment)
        main = self._threads.main
        end_ns = max(self._snapshot.elapsed_ns or 0, self._moments[main.node])
        end = self._threads.advance(main, end_ns)
        # However the run is changed, it is not over before the commands and threads it saw end.
        ends = (node for queue in self._queues.by_index.values() for node in queue.everything())
        ended = [node for node in (*ends, *self._threads.exits) if self._moments[node] <= end_ns]
        cost = main.host, 0, main.host
        end = self.draft.after_all(end, ended, end_ns, cost, self.draft.new_latencies())
        self.draft.settle()
        self.fixed_until_ns = self._threads.fixed_until_ns(end)

    def _events(self) -> list[_Event]:
        """All that happened, in order.

        At one moment, calls end before others begin, and a wait begins before its command.
        """
        timeline, since_ns = self._snapshot.timeline, self._since_ns
        waits = [(at, wait) for at, wait in enumerate(timeline.waits) if wait.start_ns >= since_ns]
        builds = [build for build in timeline.builds if build.start_ns >= since_ns]
        joins = [join for join in sleeps(self._snapshot) if join.end_ns >= since_ns]
        # Another thread's work begins with its first block, which may come before any call.
        first_blocks = {block.track.thread: block for block in reversed(timeline.blocks)}
        begin_wait, end_wait, enqueue = self._begin_wait, self._end_wait, self._enqueue

        events: list[_Event] = []
        instant: list[_Event] = []
        for at, wait in waits:
            (events if wait.end_ns > wait.start_ns else instant).append((wait.end_ns, end_wait, at))
        for stops, end in ((builds, self._end_build), (joins, self._threads.wake)):
            for stop in stops:
                is_long = stop.end_ns > max(stop.start_ns, since_ns)
                (events if is_long else instant).append((stop.end_ns, end, stop))
        events += [(block.start_ns, self._begin_thread, block) for block in first_blocks.values()]
        events += [(wait.start_ns, begin_wait, wait) for _, wait in waits]
        events += [(build.start_ns, begin_wait, build) for build in builds]
        events += [(max(j.start_ns, since_ns), self._threads.fall_asleep, j) for j in joins]
        events += [
            (c.called_ns or 0 if c.track else self._to_host[c.device](c.queued_ns or 0), enqueue, c)
            for c in timeline.commands
        ]
        events += [(m.called_ns or 0, self._mark, m) for m in timeline.markers if m.track]
        return sorted(events + instant, key=itemgetter(0))

    # ---- What threads stand still for

    def _begin_thread(self, block: Block, moment: int) -> None:
        self._threads.get(block.track.thread, moment)

    def _begin_wait(self, wait: Wait, moment: int) -> None:
        thread = self._threads.block(wait.track.thread, moment)
        if wait.queue and (queue := self._queues.by_index.get(wait.queue)):
            self._finishing[wait.track.thread] = self._queues.drained(queue, thread.host)

    def _end_wait(self, index: int, moment: int) -> None:
        wait = self._snapshot.timeline.waits[index]
        thread = self._threads.get(wait.track.thread, moment)
        phases = self.subjects.phases(wait.call, "wait", wait.account, wait.source)
        began, awaited = thread.node, self._awaited(wait, thread, moment)
        if unexplained_ns := wait.unexplained_ns:
            latency_ns = moment - self._moments[self.draft.latest([began, *awaited])]
            unexplained_ns = max(min(unexplained_ns, latency_ns), 0)
        cost = phases.waking, unexplained_ns, phases.unexplained
        thread.node = self.draft.after_all(began, awaited, moment, cost, self._waking)
        thread.blocked, thread.call_end_ns = False, 0
        self.start_of_wait[index], self.end_of_wait[index] = began, thread.node

    def _awaited(self, wait: Wait, thread: Thread, moment: int) -> list[int]:
        awaited = self._finishing.pop(wait.track.thread, None) or self._ends_of(wait.after)
        if not awaited and wait.blames:  # A flush names no queue and no events.
            ends = (node for queue in self._queues.recent for node in queue.everything())
            awaited = [node for node in ends if self._moments[node] <= moment]
        if awaited and self._queues.compete:
            awaited += self._queues.held_up_by(moment, [thread.node, *awaited])
        return awaited

    def _end_build(self, build: Wait, moment: int) -> None:
        thread = self._threads.get(build.track.thread, moment)
        subject = self.subjects.phases(build.call, "build", build.account, build.source).compiling
        cost = subject, moment - self._moments[thread.node], subject
        thread.node, thread.blocked = self.draft.after(thread.node, moment, cost), False
        self.edge_of_build[build] = self.draft.deciding[thread.node]

    # ---- Commands

    def _ends_of(self, ids: tuple[int, ...]) -> list[int]:
        return [self.end_of_command[id] for id in ids if id in self.end_of_command]

    def _call(self, command: Command, thread: Thread, moment: int, subject: int) -> int:
        if not thread.blocked:  # Or else it is the transfer that this wait is for.
            self._threads.advance(thread, moment)
            thread.call_end_ns, thread.call_subject = command.returned_ns or 0, subject
        return thread.node

    def _mark(self, marker: Command, moment: int) -> None:
        subject = self.subjects.phases(marker.name, "sync", marker.account, marker.source).calling
        queue = self._queues.by_index[marker.device, marker.queue]
        is_for_all = queue.in_order or not marker.after
        before = self._ends_of(marker.after)
        before += self._queues.drained(queue, subject) if is_for_all else queue.barrier
        thread = marker.track and self._threads.get(marker.track.thread, moment)
        called = self._call(marker, thread, moment, subject) if thread else 0
        node = self._queues.as_soon_as([called, *before], subject)
        self.end_of_command[marker.id] = node
        if queue.in_order or marker.name == "barrier":
            queue.barrier = [node]
        if not queue.in_order:
            queue.since_barrier.append(node)

    def _enqueue(self, command: Command, moment: int) -> None:
        draft, queues, device = self.draft, self._queues, command.device
        phases = self.subjects.phases(command.name, command.kind, command.account, command.source)
        queue, calling = queues.by_index[device, command.queue], phases.calling
        thread = self._threads.get(command.track.thread, moment) if command.track else None
        called = self._call(command, thread, moment, calling) if thread else None

        end_ns = self._to_host[device](command.end_ns or 0)
        start_ns, warmup_ns = end_ns - command.duration_ns, command.warmup_ns
        before = queue.barrier + self._ends_of(command.after) if command.after else queue.barrier
        if queues.compete:
            before = before + queues.held_up_by(
                start_ns - warmup_ns, [called or 0, *before], device
            )
        running = calling, command.duration_ns, phases.running
        if warmup_ns:
            compiling = calling, warmup_ns, phases.compiling
            start = draft.after_all(called, before, start_ns, compiling, self._warming)
            end = draft.after(start, end_ns, running)
        else:
            end = draft.after_all(called, before, end_ns, running, self._starting)

        queues.add_command(queue, end)
        if (id := command.id) is not None:
            self.end_of_command[id] = end
            if called is not None:
                self.call_of_command[id] = called
        if thread and not thread.blocked and thread.call_end_ns - moment > BLOCKED_CALL_NS:
            self._end_slow_call(thread, queue)

    def _end_slow_call(self, thread: Thread, queue: Queue) -> None:
        """Tie the return of a slow enqueue to the command whose end seems to have freed it.

        A driver blocks an enqueue when its queue is full, or to copy from pageable memory.
        """
        called_ns, returned_ns = self._moments[thread.node], thread.call_end_ns
        freed = self._queues.last_end(returned_ns, queue.ends)
        if returned_ns - self._moments[freed] < (returned_ns - called_ns) // 2:
            cost = thread.call_subject, 0, thread.call_subject
            thread.node = self.draft.after_all(
                thread.node, [freed], returned_ns, cost, self._freeing
            )
