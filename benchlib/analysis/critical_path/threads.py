"""The threads of a graph that is being built: chains of host work, and who woke whom."""

from __future__ import annotations

import attrs

from benchlib.analysis.critical_path.draft import Draft
from benchlib.analysis.critical_path.queues import BLOCKED_CALL_NS, Queues
from benchlib.analysis.critical_path.subjects import Subject, Subjects
from benchlib.model.join import Join

WAKING_NS, WAKING_SHARE = 2_000_000, 0.1
"""A sleep that ended this soon after something else, or this share of itself, was for that."""


@attrs.define(eq=False)
class Thread:
    node: int
    """Where it was last seen."""
    host: int
    """The subject of its host work."""
    call_end_ns: int = 0
    call_subject: int = 0
    """Of the enqueue call that began at `node`."""
    blocked: bool = False


class Threads:
    def __init__(self, draft: Draft, subjects: Subjects, queues: Queues, main: int) -> None:
        self._draft, self._subjects, self._queues = draft, subjects, queues
        self._moments = draft.moments
        self._joining = draft.new_latencies(is_waking=True)
        self.main = Thread(0, subjects.index(Subject("host", thread=main)))
        self._live = {main: self.main}

    def get(self, ident: int, moment: int) -> Thread:
        """A thread that is new is taken to have been started by the main one, as late as can be."""
        if (thread := self._live.get(ident)) is None:
            started = self.main.node if self.main.blocked else self.advance(self.main, moment)
            host = self._subjects.index(Subject("host", thread=ident))
            thread = self._live[ident] = Thread(started, host)
        return thread

    def advance(self, thread: Thread, moment: int) -> int:
        """It has worked until this moment."""
        since = self._moments[thread.node]
        if (call_end := thread.call_end_ns) > since:
            since = call_end if call_end < moment else moment
        cost = thread.call_subject, moment - since, thread.host
        node = thread.node = self._draft.after(thread.node, moment, cost)
        return node

    def block(self, ident: int, moment: int) -> Thread:
        thread = self.get(ident, moment)
        if not thread.blocked:
            self.advance(thread, moment)
            thread.blocked = True
        return thread

    def wake(self, join: Join, moment: int) -> None:
        thread = self.get(join.thread, moment)
        if join.until == "process":
            subject = self._subjects.index(Subject("processes"))
            thread.node = self._draft.after(thread.node, moment, (subject, 0, subject))
        elif (cause := self._waker(join, moment) or self._likely_cause(join, moment)) is not None:
            cost = thread.host, 0, self._subjects.index(Subject("asleep"))
            thread.node = self._draft.after_all(thread.node, [cause], moment, cost, self._joining)
        else:
            self._sleep_for_no_known_cause(thread, moment)
        thread.blocked = False

    def _waker(self, join: Join, moment: int) -> int | None:
        """The node from which the thread that is on record ended the sleep."""
        if join.other is None or join.other == join.thread:
            return None
        other = self.get(join.other, moment)
        if join.until == "thread" and other is not self.main:
            del self._live[join.other]  # It has ended, and a new thread may get its ident.
        if other.blocked:
            return other.node if self._moments[other.node] >= join.start_ns else None
        # A thread that had ended before the join began did not work all the way up to it.
        at_once = moment - join.start_ns < BLOCKED_CALL_NS
        return other.node if at_once else self.advance(other, moment)

    def _likely_cause(self, join: Join, moment: int) -> int | None:
        """What happened just before the sleep ended, or else a thread that may have ended it.

        Something always happens just before a timer ends, in a busy program. So a sleep that may
        have been timed counts as a poll only if the devices had nothing left to do.
        """
        thread = self._live[join.thread]
        latest = self._latest_step(thread, moment)
        slept_ns, since_ns = (moment - self._moments[node] for node in (thread.node, latest))
        is_close = since_ns < min(slept_ns, max(WAKING_NS, WAKING_SHARE * slept_ns))
        if join.until == "unknown":
            return latest if is_close and not self._queues.are_busy(moment) else None
        awake = [other for other in self._live.values() if not other.blocked]
        if awake and not is_close:
            return self.advance(max(awake, key=lambda other: self._moments[other.node]), moment)
        # On a busy machine, a callback can be long in coming.
        return latest if is_close or 2 * since_ns < slept_ns else None

    def _latest_step(self, sleeper: Thread, moment: int) -> int:
        """The node of the latest thing that a device or another thread was seen to do."""
        steps = [thread.node for thread in self._live.values() if thread is not sleeper]
        return self._draft.latest([*steps, self._queues.last_end(moment)])

    def _sleep_for_no_known_cause(self, thread: Thread, moment: int) -> None:
        """Where nothing else went on, it was for a timer or a file, which counts as host work."""
        busy_until = self._moments[self._latest_step(thread, moment)]
        if self._queues.are_busy(moment):
            busy_until = moment
        alone_ns = moment - max(busy_until, self._moments[thread.node])
        cost = self._subjects.index(Subject("asleep")), alone_ns, thread.host
        thread.node = self._draft.after(thread.node, moment, cost)
