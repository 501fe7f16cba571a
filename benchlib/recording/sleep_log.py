"""The latest sleeps of a recording's threads, and who may have ended each, from samples alone.

A thread that wakes another must run to do so, and its CPU time shows the sampler that it has.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Literal, NamedTuple, cast

import attrs

from benchlib.model.join import Join, Until
from benchlib.runtime import threads

Doing = Until | Literal["working", "in OpenCL"]
"""Of a sleep, what can end it."""

MAX_WAKERS = 8
"""With more threads that may have ended a sleep, its cause is not known."""
REMEMBERED_SAMPLES = 8
"""For so long after its start or a sleep that was seen, a thread that hardly runs is asleep."""


class State(NamedTuple):
    """What consecutive samples found one thread doing."""

    doing: Doing
    first_ns: int
    last_ns: int
    """When it began, and the last of those samples."""
    cpu_ns: int
    """Its CPU time between the sample before and the first."""

    @property
    def is_asleep(self) -> bool:
        return self.doing not in ("working", "in OpenCL")


class SleepLog:
    def __init__(self, limit: int, zero_ns: int) -> None:
        self.idle_ns = 0
        """All the time in which the main thread slept until another process woke it."""
        self.relays: set[int] = set()
        """Libraries' threads that wait for a process, and only pass on what that sends."""
        self._zero_ns = zero_ns
        self._ended: deque[Join] = deque(maxlen=limit)
        self._states: dict[int, State] = {}
        self._last_seen: dict[int, tuple[Doing, int]] = {}
        """By thread, the kind and the end of the latest sleep that a sample saw."""
        self._last_change: tuple[int, set[int]] = 0, set()
        """The latest sample at which states changed, and their threads."""

    def add(self, previous_ns: int, now_ns: int, found: Mapping[int, State]) -> None:
        """Take in the states that begin with the sample at `now_ns`, by thread."""
        previous_ns = min(max(previous_ns, self._zero_ns), now_ns)
        for thread, old in list(self._states.items()):
            if old.last_ns < previous_ns:  # It exited while no other thread's state changed.
                exit_ns = min(old.last_ns + now_ns - previous_ns, previous_ns)
                if self._states.pop(thread).is_asleep:
                    self._ended.append(self._sleep(thread, old, exit_ns))
                self._note_exit(thread, exit_ns)
        before = self._states
        changed = self._change_states(previous_ns, now_ns, found)
        ran = changed | {t for t, state in self._states.items() if state.doing == "working"}

        for thread, new in found.items():
            was_asleep = thread in before and before[thread].is_asleep
            if not was_asleep and self._has_slept_unseen(thread, new, previous_ns):
                unseen = State(self._last_seen[thread][0], previous_ns, previous_ns, 0)
                sleep = self._sleep(thread, unseen, now_ns, new.cpu_ns)
                self._ended.append(self._with_cause(sleep, before, ran - {thread}))

        # A sample reads one thread after another, so it may find the waker done a sample early.
        (changed_ns, early), self._last_change = self._last_change, (now_ns, changed)
        for thread in changed & before.keys():
            if (old := before[thread]).is_asleep:
                self._last_seen[thread] = old.doing, now_ns
                is_early = ran == {thread} and old.doing != "timer" and changed_ns == previous_ns
                sleep, others = self._sleep(thread, old, now_ns), early if is_early else ran
                self._ended.append(self._with_cause(sleep, before, others - {thread}))
        for thread in before.keys() - self._states.keys():
            self._note_exit(thread, now_ns)

    def joins(self, now_ns: int) -> tuple[Join, ...]:
        """A sleep that the last sample saw may have lasted until now."""
        states = list(self._states.items())
        return (*self._ended, *(self._sleep(t, s, now_ns) for t, s in states if s.is_asleep))

    def _change_states(self, previous_ns: int, now_ns: int, found: Mapping[int, State]) -> set[int]:
        """Returns the threads that have begun, exited, woken or fallen asleep."""
        before = self._states
        self._states = {t: state for t, state in before.items() if state.last_ns > previous_ns}
        changed = before.keys() - self._states.keys() - found.keys()
        for thread, new in found.items():
            if new.doing == "process" and thread == threads.main.ident:
                self.idle_ns += new.last_ns - previous_ns
            old = before.get(thread)
            if old and old.doing == new.doing and not (new.is_asleep and new.cpu_ns):
                new = new._replace(first_ns=old.first_ns)
            else:
                changed.add(thread)
                if new.is_asleep and not (old and old.is_asleep):  # Since its CPU time stopped.
                    new = new._replace(first_ns=min(previous_ns + new.cpu_ns, now_ns))
            self._states[thread] = new
        return changed

    def _has_slept_unseen(self, thread: int, new: State, previous_ns: int) -> bool:
        """Whether it has hardly run since the sample before, which also found it awake."""
        doing, seen_ns = self._last_seen.setdefault(thread, ("unknown", new.first_ns))
        interval_ns = new.first_ns - previous_ns
        is_likely = doing != "process" and previous_ns - seen_ns <= REMEMBERED_SAMPLES * interval_ns
        return is_likely and not new.is_asleep and 0 < new.cpu_ns < interval_ns / 4

    def _sleep(self, thread: int, state: State, end_ns: int, cpu_ns: int = 0) -> Join:
        times = max(state.first_ns - self._zero_ns, 0), max(end_ns - self._zero_ns, 0)
        until, late_ns = cast(Until, state.doing), max(end_ns - state.last_ns, 0)
        return Join(thread, *times, None, until, sampled=True, late_ns=late_ns, cpu_ns=cpu_ns)

    def _note_exit(self, thread: int, ns: int) -> None:
        self._ended.append(self._sleep(thread, State("exited", ns, ns, 0), ns))
        self._last_seen.pop(thread, None)
        self.relays.discard(thread)

    def _with_cause(self, sleep: Join, before: Mapping[int, State], ran: set[int]) -> Join:
        """The likeliest wakers stopped as it woke. If none did, any that ran may have woken it."""
        if sleep.until == "process":
            return sleep
        if sleep.until == "timer":  # It may be polling for one of them.
            return attrs.evolve(sleep, running=tuple(ran)[:MAX_WAKERS])
        if ran & self.relays:
            self.idle_ns += (sleep.end_ns - sleep.start_ns) * (sleep.thread == threads.main.ident)
            return attrs.evolve(sleep, until="process")
        stopped = [
            thread
            for thread in ran & before.keys()
            if (new := self._states.get(thread)) is None
            or (new.is_asleep and not before[thread].is_asleep)
        ]
        wakers, until = tuple(stopped or ran), "woken" if stopped else sleep.until
        if len(wakers) > MAX_WAKERS:
            return attrs.evolve(sleep, until="unknown", running=wakers[:MAX_WAKERS])
        if until == "woken" and len(wakers) == 1:
            return attrs.evolve(sleep, until=until, other=wakers[0])
        return attrs.evolve(sleep, until=until, running=wakers)
