"""The latest sleeps of a recording's threads, and who may have ended each, from samples alone.

A thread that wakes another must run to do so, and its CPU time shows the sampler that it has.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Literal, cast

import attrs

from benchlib.model.join import Join, Until
from benchlib.runtime import threads

Doing = Until | Literal["working", "in OpenCL"]
"""Of a sleep, what can end it."""

MAX_WAKERS = 8
"""With more threads that may have ended a sleep, its cause is not known."""
REMEMBERED_SAMPLES = 8
"""For so long after its start or a sleep that was seen, a thread that hardly runs is asleep."""
RELAY_NS = 200_000_000
"""What a relay got may pass through further threads, each of which may wait for a core."""
_AWAKE = "working", "in OpenCL"


class SleepLog:
    def __init__(self, limit: int, zero_ns: int) -> None:
        self.idle_ns = 0
        """All the time in which the main thread slept until another process woke it."""
        self.relays: set[int] = set()
        """Libraries' threads that wait for a process, and only pass on what that sends."""
        self._zero_ns = zero_ns
        self._ended: deque[Join] = deque(maxlen=limit)
        self._sampled_ns = self._relayed_ns = 0
        """The moments of the latest sample, and of the latest at which a relay had run."""
        self._doing: dict[int, Doing] = {}
        """By thread, what the latest sample found."""
        self._changed: set[int] = set()
        """The threads that had just begun, exited, woken or fallen asleep then."""
        self._asleep: dict[int, tuple[Doing, int]] = {}
        """By thread, the kind and the start of the sleep that it is in."""
        self._last_sleep: dict[int, tuple[Doing, int]] = {}
        """By thread, the kind and the end of the latest that a sample saw."""

    def add(self, start_ns: int, end_ns: int, found: Mapping[int, tuple[Doing, int]]) -> None:
        """Take in the sample at `end_ns`: each thread's doing, and CPU time since `start_ns`."""
        if self._doing and self._sampled_ns < start_ns:  # The samples in between found no thread.
            self.add(self._sampled_ns, min(self._sampled_ns + end_ns - start_ns, start_ns), {})
        before, self._doing = self._doing, {thread: doing for thread, (doing, _) in found.items()}
        early, changed = self._changed, before.keys() - found.keys()
        for thread, (doing, cpu_ns) in found.items():
            if before.get(thread) != doing or (cpu_ns and doing not in _AWAKE):
                changed.add(thread)
        self._sampled_ns, self._changed = end_ns, changed
        ran = changed | {thread for thread, doing in self._doing.items() if doing == "working"}
        if ran & self.relays:
            self._relayed_ns = end_ns

        for thread in changed & self._asleep.keys():
            doing, since_ns = self._asleep.pop(thread)
            # A sample reads one thread after another, so it may find the waker done a sample early.
            others = early if ran == {thread} and doing != "timer" else ran
            sleep = self._join(thread, doing, since_ns, start_ns, end_ns)
            self._ended.append(self._with_cause(sleep, before, others - {thread}))
            self._last_sleep[thread] = doing, end_ns
        for thread, (doing, cpu_ns) in found.items():
            was_awake = before.get(thread, "working") in _AWAKE
            if doing not in _AWAKE:  # It fell asleep as its CPU time stopped.
                self._asleep.setdefault(thread, (doing, start_ns + cpu_ns if was_awake else end_ns))
            elif was_awake and (unseen := self._unseen_sleep(thread, start_ns, end_ns, cpu_ns)):
                self._ended.append(self._with_cause(unseen, before, ran - {thread}))
        for thread in before.keys() - found.keys():
            self._ended.append(self._join(thread, "exited", end_ns, end_ns, end_ns))
            self._last_sleep.pop(thread, None)
            self.relays.discard(thread)
        if self._doing.get(threads.main.ident) == "process":
            self.idle_ns += end_ns - max(start_ns, self._zero_ns)

    def joins(self, now_ns: int) -> tuple[Join, ...]:
        """A sleep that the last sample saw may have lasted until now."""
        going_on = (
            self._join(thread, doing, since_ns, self._sampled_ns, now_ns)
            for thread, (doing, since_ns) in list(self._asleep.items())
        )
        return (*self._ended, *going_on)

    def _unseen_sleep(self, thread: int, start_ns: int, end_ns: int, cpu_ns: int) -> Join | None:
        """Between two samples that found a thread awake, though it has hardly run."""
        doing, seen_ns = self._last_sleep.setdefault(thread, ("unknown", end_ns))
        is_recent = start_ns - seen_ns <= REMEMBERED_SAMPLES * (end_ns - start_ns)
        if is_recent and doing != "process" and 0 < cpu_ns < (end_ns - start_ns) / 4:
            sleep = self._join(thread, doing, start_ns, start_ns, end_ns)
            return attrs.evolve(sleep, cpu_ns=cpu_ns)
        return None

    def _join(self, thread: int, doing: Doing, start_ns: int, seen_ns: int, end_ns: int) -> Join:
        times = max(start_ns - self._zero_ns, 0), max(end_ns - self._zero_ns, 0)
        late_ns = max(end_ns - max(seen_ns, self._zero_ns), 0)
        return Join(thread, *times, None, cast(Until, doing), sampled=True, late_ns=late_ns)

    def _with_cause(self, sleep: Join, before: Mapping[int, Doing], ran: set[int]) -> Join:
        """The likeliest wakers stopped as it woke. If none did, any that ran may have woken it."""
        if sleep.until == "process":
            return sleep
        if sleep.until == "timer":  # It may be polling for one of them.
            return attrs.evolve(sleep, running=tuple(ran)[:MAX_WAKERS])
        length_ns = sleep.end_ns - sleep.start_ns
        if ran & self.relays or self._sampled_ns - self._relayed_ns < min(length_ns / 5, RELAY_NS):
            self.idle_ns += length_ns if sleep.thread == threads.main.ident else 0
            return attrs.evolve(sleep, until="process")
        stopped = [
            thread
            for thread in ran & before.keys()
            if thread not in self._doing
            or (before[thread] in _AWAKE and self._doing[thread] not in _AWAKE)
        ]
        wakers, until = tuple(stopped or ran), "woken" if stopped else sleep.until
        if len(wakers) > MAX_WAKERS:
            return attrs.evolve(sleep, until="unknown", running=wakers[:MAX_WAKERS])
        if until == "woken" and len(wakers) == 1:
            return attrs.evolve(sleep, until=until, other=wakers[0])
        return attrs.evolve(sleep, until=until, running=wakers)
