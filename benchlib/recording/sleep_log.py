"""The latest sleeps of a recording's threads, and who may have ended each, from samples alone.

A thread that wakes another must run to do so, and its CPU time shows the sampler that it has.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from benchlib.runtime import threads

if TYPE_CHECKING:
    from benchlib.model.join import Join, Until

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
    is_relay: bool
    """It is a library's thread that waits for a process, and only passes on what that sends."""

    @property
    def is_asleep(self) -> bool:
        return self.doing not in ("working", "in OpenCL")


class _Sleep(NamedTuple):
    thread: int
    start_ns: int
    end_ns: int
    until: Until
    late_ns: int = 0
    wakers: tuple[int, ...] = ()
    cpu_ns: int = 0


class SleepLog:
    def __init__(self, limit: int) -> None:
        self.idle_ns = 0
        """All the time in which the main thread slept until another process woke it."""
        self._ended: deque[_Sleep] = deque(maxlen=limit)
        self._states: dict[int, State] = {}
        self._last_seen: dict[int, tuple[Until, int]] = {}
        """By thread, the kind and the end of the latest sleep that a sample saw."""
        self._relays: set[int] = set()
        self._last_change: tuple[int, set[int]] = 0, set()
        """The latest sample at which states changed, and their threads."""

    def add(self, previous_ns: int, now_ns: int, found: Mapping[int, State]) -> None:
        """Take in the states that begin with the sample at `now_ns`, by thread."""
        before, self._states = self._states, {}
        for thread, old in list(before.items()):
            if old.last_ns < previous_ns:  # It exited while no other thread's state changed.
                exit_ns = min(old.last_ns + now_ns - previous_ns, previous_ns)
                if sleep := _sleep_of(thread, before.pop(thread), exit_ns):
                    self._ended.append(sleep)
                self._note_exit(thread, exit_ns)
            elif old.last_ns > previous_ns:
                self._states[thread] = old
        changed = before.keys() - self._states.keys() - found.keys()
        for thread, new in found.items():
            if new.doing == "process" and thread == threads.main.ident:
                self.idle_ns += new.last_ns - previous_ns
            earlier = before.get(thread)
            if earlier and earlier.doing == new.doing and not (new.is_asleep and new.cpu_ns):
                new = new._replace(first_ns=earlier.first_ns)
            else:
                changed.add(thread)
                if not (earlier and earlier.is_asleep):  # It fell asleep as its CPU time stopped.
                    new = new._replace(first_ns=min(previous_ns + new.cpu_ns, now_ns))
            self._states[thread] = new

        # A sample reads one thread after another, so it may find the waker done a sample early.
        (changed_ns, early), self._last_change = self._last_change, (now_ns, changed)
        ran = changed | {t for t, state in self._states.items() if state.doing == "working"}
        for thread, new in found.items():
            if sleep := self._unseen_sleep(thread, before.get(thread), new, previous_ns, now_ns):
                self._ended.append(self._with_cause(sleep, before, tuple(ran - {thread})))
        for thread in changed & before.keys():
            if sleep := _sleep_of(thread, before[thread], now_ns):
                self._last_seen[thread] = sleep.until, now_ns
                is_early = ran == {thread} and sleep.until != "timer" and changed_ns == previous_ns
                others = (early if is_early else ran) - {thread}
                self._ended.append(self._with_cause(sleep, before, tuple(others)))
            if thread not in self._states:
                self._note_exit(thread, now_ns)
        self._relays &= self._states.keys()
        self._relays.update(thread for thread, new in found.items() if new.is_relay)

    def _unseen_sleep(
        self, thread: int, old: State | None, new: State, start_ns: int, end_ns: int
    ) -> _Sleep | None:
        """A sleep between two samples that both found the thread awake, by its CPU time."""
        until, seen_ns = self._last_seen.setdefault(thread, ("unknown", end_ns))
        if new.is_asleep or (old and old.is_asleep) or until == "process":
            return None
        interval_ns = end_ns - start_ns
        is_recent = start_ns - seen_ns <= REMEMBERED_SAMPLES * interval_ns
        if is_recent and 0 < new.cpu_ns < interval_ns / 4:
            return _Sleep(thread, start_ns, end_ns, until, interval_ns, cpu_ns=new.cpu_ns)
        return None

    def _note_exit(self, thread: int, ns: int) -> None:
        self._last_seen.pop(thread, None)
        self._ended.append(_Sleep(thread, ns, ns, "exited"))

    def _with_cause(
        self, sleep: _Sleep, before: Mapping[int, State], ran: tuple[int, ...]
    ) -> _Sleep:
        """The likeliest wakers stopped as it woke. If none did, any that ran may have woken it."""
        if sleep.until == "process":
            return sleep
        if sleep.until == "timer":  # It may be polling for one of them.
            return sleep._replace(wakers=ran[:MAX_WAKERS])
        stopped = []
        for thread in ran:
            if thread in self._relays:
                if sleep.thread == threads.main.ident:
                    self.idle_ns += sleep.end_ns - sleep.start_ns
                return sleep._replace(until="process")
            old, new = before.get(thread), self._states.get(thread)
            if old and (new is None or (new.is_asleep and not old.is_asleep)):
                stopped.append(thread)
        if len(wakers := stopped or ran) > MAX_WAKERS:
            return sleep._replace(until="unknown", wakers=tuple(wakers[:MAX_WAKERS]))
        return sleep._replace(until="woken" if stopped else sleep.until, wakers=tuple(wakers))

    def clear(self) -> None:
        self._ended.clear()
        self._states = {}

    def freeze(self, zero_ns: int, now_ns: int) -> tuple[Join, ...]:
        """The sleeps up to now. One that the last sample saw may have lasted until then."""
        from benchlib.model.join import Join  # `import benchlib` does not load attrs.

        going_on = (_sleep_of(*each, now_ns) for each in self._states.copy().items())
        joins = []
        for sleep in (*self._ended.copy(), *filter(None, going_on)):
            thread, start_ns, end_ns, until, late_ns, wakers, cpu_ns = sleep
            if start_ns <= now_ns:  # Sampling goes on while a snapshot is made.
                late_ns = max(late_ns - max(end_ns - now_ns, 0), 0)
                times = max(start_ns - zero_ns, 0), min(end_ns, now_ns) - zero_ns
                other = wakers[0] if until == "woken" and len(wakers) == 1 else None
                running = () if other else wakers
                joins.append(Join(thread, *times, other, until, True, running, late_ns, cpu_ns))
        return tuple(joins)


def _sleep_of(thread: int, state: State, end_ns: int) -> _Sleep | None:
    if state.doing == "working" or state.doing == "in OpenCL":
        return None
    return _Sleep(thread, state.first_ns, end_ns, state.doing, end_ns - state.last_ns)
