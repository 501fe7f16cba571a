"""The threads of a graph that is being built: chains of host work, and who woke whom."""

from __future__ import annotations

from bisect import bisect_right

import attrs

from benchlib.analysis.critical_path.nodes import ASLEEP, FREE, HOST, NOTHING, PROCESSES, Graph
from benchlib.analysis.critical_path.queues import Queues
from benchlib.analysis.critical_path.sleeps import WAKING_NS, Sleep
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Block, Command, Wait

WAKING_SHARE = 0.1
"""A sleep that ended this share of itself after something else was for that."""


@attrs.define(eq=False)
class Thread:
    node: int
    """Where it was last seen."""
    work: list[int]
    """Its part of the graph's `host_work`."""
    call_end_ns: int = 0
    call_subject: int = 0
    """Of the enqueue call that began at `node`."""
    blocked: bool = False
    sleep: Sleep | None = None
    """The one that it is in."""


class Threads:
    def __init__(self, graph: Graph, queues: Queues, snapshot: Snapshot) -> None:
        self._graph, self._queues, self._moments = graph, queues, graph.moments
        main = snapshot.processes[0].thread or 0
        self.main = Thread(0, graph.host_work[main])
        self._live = {main: self.main}
        self.exits: list[int] = []
        """The nodes at which threads have ended, in order."""
        self._unsampled_until_ns = _unsampled_until_ns(snapshot, main)
        self._fixed: list[int] = []
        """The nodes at which sleeps of unknown cause ended. No replay makes them come sooner."""

    def get(self, ident: int, moment: int) -> Thread:
        """A thread that is new is taken to have been started by the main one, as late as can be."""
        if (thread := self._live.get(ident)) is None:
            started = self.main.node if self.main.blocked else self.advance(self.main, moment)
            thread = self._live[ident] = Thread(started, self._graph.host_work[ident])
        return thread

    def advance(self, thread: Thread, moment: int) -> int:
        """It has worked until this moment."""
        since = self._moments[thread.node]
        if (call_end := thread.call_end_ns) > since:
            since = call_end if call_end < moment else moment
        cost = thread.call_subject, moment - since, HOST
        thread.node = self._graph.add(moment, cost, thread.node)
        thread.work.append(thread.node)
        if since < self._unsampled_until_ns and moment - since > WAKING_NS and thread is self.main:
            self._fix_in_time(thread)  # It may have slept.
        return thread.node

    def call(self, command: Command, moment: int, subject: int) -> Thread | None:
        """Bring the thread that enqueues this command up to that call, if the call was seen."""
        if not command.track:
            return None
        thread = self.get(command.track.thread, moment)
        if not thread.blocked:  # Or else it is the transfer that this wait is for.
            self.advance(thread, moment)
            thread.call_end_ns, thread.call_subject = command.returned_ns or 0, subject
        return thread

    def block(self, ident: int, moment: int) -> Thread:
        thread = self.get(ident, moment)
        if not thread.blocked:
            self.advance(thread, moment)
            thread.blocked = True
        return thread

    def fall_asleep(self, sleep: Sleep, moment: int) -> None:
        if sleep.until != "exited":
            self.block(sleep.thread, moment).sleep = sleep

    def wake(self, sleep: Sleep, moment: int) -> None:
        if (thread := self._live.get(sleep.thread)) is None:
            return
        if thread.sleep is sleep:  # Or else it has woken early, to wake another.
            self._end_sleep(thread, sleep, moment)
        elif sleep.until == "exited" and not thread.blocked and thread is not self.main:
            self.exits.append(self.advance(thread, moment))
            del self._live[sleep.thread]  # A new thread may get its ident.

    def _end_sleep(self, thread: Thread, sleep: Sleep, moment: int) -> None:
        graph, thread.sleep = self._graph, None
        if sleep.until == "process":
            thread.node = graph.add(moment, (PROCESSES, 0, NOTHING), thread.node)
        elif causes := self._wakers(sleep, moment) or self._awaited_step(thread, sleep, moment):
            if sleep.until == "woken" and thread is self.main:
                # It may go on to join these, in no time and so unseen.
                first = bisect_right(self.exits, sleep.start_ns, key=self._moments.__getitem__)
                causes += self.exits[first:]
            cause = graph.after_all(causes)
            thread.node = graph.add(moment, (HOST, 0, NOTHING), thread.node, cause, "sleep")
        elif self._has_unknown_cause(thread, sleep, moment):
            thread.node = graph.add(moment, (ASLEEP, 0, NOTHING), thread.node)
            self._fix_in_time(thread)
        else:  # It was for a timer, a file or a native library's thread, which is host work.
            cost = HOST, moment - self._moments[thread.node], HOST
            thread.node = graph.add(moment, cost, thread.node)
            thread.work.append(thread.node)
        thread.blocked = False

    def _wakers(self, sleep: Sleep, moment: int) -> list[int]:
        """The nodes of the threads that may have woken it. It is taken to need them all."""
        if sleep.until not in ("woken", "thread"):
            return []
        nodes = []
        for ident in sleep.wakers:
            waker = self.get(ident, moment)
            if waker.sleep and waker.sleep.may_have_ended_by(moment):
                # One sample saw both awake, but this one must have been first.
                self._end_sleep(waker, waker.sleep, moment)
            if not waker.blocked:
                nodes.append(self.advance(waker, moment))
            elif self._moments[waker.node] > sleep.start_ns:
                nodes.append(waker.node)
        return nodes

    def _awaited_step(self, thread: Thread, sleep: Sleep, moment: int) -> list[int]:
        """The node of what a device or another thread did just before the sleep ended, if any."""
        steps = [other.node for other in self._live.values() if other is not thread]
        latest = self._graph.latest([*steps, *self.exits[-1:], self._queues.last_end(moment)])
        slept_ns, since_ns = (moment - self._moments[node] for node in (thread.node, latest))
        period_ns = slept_ns / sleep.rounds if sleep.rounds > 1 else 0
        close_ns = max(WAKING_NS + sleep.late_ns + 1.5 * period_ns, WAKING_SHARE * slept_ns)
        if sleep.until == "woken":
            close_ns = max(close_ns, slept_ns / 2)  # On a busy machine, a callback comes late.
        elif self._queues.are_busy(moment) or (sleep.until == "timer" and not period_ns):
            return []  # In a busy program, something always happens just before a timer ends.
        return [latest] if since_ns < min(slept_ns, close_ns) else []

    def _has_unknown_cause(self, thread: Thread, sleep: Sleep, moment: int) -> bool:
        """Whether it may have been for a device or another thread just as well as for a timer."""
        if sleep.until != "unknown" and not (sleep.rounds > 1 and sleep.wakers):
            return False
        # A lone sample may have seen mere microseconds, and what none saw may be a wait for a core.
        if sleep.length_ns <= 2 * sleep.late_ns or not sleep.rounds:
            return False
        in_opencl = (o.blocked and not o.sleep for o in self._live.values() if o is not thread)
        return bool(sleep.wakers) or self._queues.are_busy(moment) or any(in_opencl)

    def _fix_in_time(self, thread: Thread) -> None:
        """Tie where it stands to the start of the run, so that no replay makes that come sooner."""
        graph, moment = self._graph, self._moments[thread.node]
        thread.node = graph.add(moment, FREE, thread.node, graph.add(moment, FREE, 0))
        self._fixed.append(thread.node)

    def fixed_until_ns(self, end: int) -> int:
        """The end of the last sleep of unknown cause that the node `end` depends on, or 0."""
        if not self._fixed:
            return 0
        needed = {end}
        for node in range(end, self._fixed[0], -1):
            if node in needed:
                needed.update((self._graph.owns[node], self._graph.others[node]))
        return max((self._moments[node] for node in self._fixed if node in needed), default=0)


def is_sampled(snapshot: Snapshot) -> bool:
    """Whether the run tells its threads' sleep from their work."""
    return bool(snapshot.timeline.joins) or any(n.host_ns is not None for n in snapshot.lines)


def _unsampled_until_ns(snapshot: Snapshot, main: int) -> int:
    """Until when another thread was seen that the main one may have slept for, unnoticed."""
    if is_sampled(snapshot):
        return 0
    timeline = snapshot.timeline
    stays: list[Block | Wait] = [*timeline.blocks, *timeline.waits, *timeline.builds]
    ends = [stay.end_ns for stay in stays if stay.track.thread != main]
    ends += (c.returned_ns or 0 for c in timeline.commands if c.track and c.track.thread != main)
    return max(ends, default=0)
