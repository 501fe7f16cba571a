"""Fits sampled sleeps between their threads' calls of OpenCL, whose times are exact."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from operator import attrgetter
from typing import NamedTuple

from benchlib.model.join import Until
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Timeline

SHORTEST_GAP_NS = 200_000
"""A thread is not taken to have slept between two calls that are closer than this."""
WAKING_NS = 2_000_000
"""A sleep that ended this soon after something else was for that."""
POLLING_NS, POLLING_SHARE = 200_000_000, 0.25
"""With less work than this between them, sleeps that time out are one loop that polls."""


class Sleep(NamedTuple):
    """A sleep that overlaps nothing else that its thread did."""

    thread: int
    start_ns: int
    end_ns: int
    until: Until
    wakers: tuple[int, ...]
    """The threads that may have ended it."""
    late_ns: int
    """How much sooner it may have ended."""
    rounds: int
    """More than one for a loop that polls. 0 if no sample saw it."""
    cpu_ns: int
    """The work that may lie anywhere in it."""
    after_call: bool = False
    before_call: bool = False
    """Whether its start, and its end, is that of a call and so is exact."""

    @property
    def length_ns(self) -> int:
        return self.end_ns - self.start_ns

    def may_have_ended_by(self, moment: int) -> bool:
        has_just_begun = self.after_call and moment - self.start_ns < WAKING_NS
        return self.end_ns - self.late_ns <= moment and not has_just_begun


class _Call(NamedTuple):
    start_ns: int
    end_ns: int


def sleeps(snapshot: Snapshot) -> Iterator[Sleep]:
    by_thread = defaultdict(list)
    woke_another: set[tuple[int, int]] = set()
    for join in sorted(snapshot.timeline.joins, key=attrgetter("start_ns", "end_ns")):
        wakers = join.running if join.other is None else (join.other,)
        times, rounds = (join.start_ns, join.end_ns), 0 if join.cpu_ns else 1
        by_thread[join.thread].append(
            Sleep(join.thread, *times, join.until, wakers, join.late_ns, rounds, join.cpu_ns)
        )
        if join.until == "woken":
            woke_another.update((waker, join.end_ns) for waker in wakers)
    calls = _calls(snapshot.timeline, set(by_thread))
    fitted = {thread: list(_between_calls(own, calls[thread])) for thread, own in by_thread.items()}
    stops = sorted((s.start_ns, s.thread) for own in fitted.values() for s in own if s.after_call)
    for thread, own in fitted.items():
        own = [_with_exact_waker(sleep, stops) for sleep in own]
        yield from _polls_as_one(own, calls[thread], woke_another)


def _calls(timeline: Timeline, threads: set[int]) -> dict[int, list[_Call]]:
    """When each of these threads was in OpenCL, in order."""
    found: dict[int, list[_Call]] = {thread: [] for thread in threads}
    if not threads:
        return found
    for command in (*timeline.commands, *timeline.markers):
        if command.track and (calls := found.get(command.track.thread)) is not None:
            calls.append(_Call(command.called_ns or 0, command.returned_ns or 0))
    for wait in (*timeline.waits, *timeline.builds):
        if (calls := found.get(wait.track.thread)) is not None:
            calls.append(_Call(wait.start_ns, wait.end_ns))
    return {thread: sorted(calls) for thread, calls in found.items()}


def _between_calls(own: list[Sleep], calls: list[_Call]) -> Iterator[Sleep]:
    """The parts of one thread's sleeps that overlap neither its calls nor each other."""
    start_ns, call_end_ns, is_handed_on = 0, -1, False
    for sleep, following in zip_longest(own, own[1:]):
        if sleep.until == "exited":
            is_handed_on = False
            yield sleep
            continue
        start_ns = start_ns if is_handed_on else max(start_ns, sleep.start_ns)
        seen_ns = sleep.end_ns - sleep.late_ns
        shortest_ns = max(SHORTEST_GAP_NS, 2 * sleep.cpu_ns)
        first, last = (bisect_left(calls, (moment,)) for moment in (start_ns, sleep.end_ns))
        for call in calls[max(first - 1, 0) : last]:
            if call.start_ns - start_ns > shortest_ns:
                yield sleep._replace(
                    start_ns=start_ns,
                    end_ns=call.start_ns,
                    wakers=sleep.wakers if call.start_ns >= seen_ns else (),
                    after_call=start_ns == call_end_ns,
                    before_call=True,
                )
            start_ns, call_end_ns = max(start_ns, call.end_ns), call.end_ns
        # If it woke, made a call and slept again between two samples, the rest is the next sleep.
        has_woken = start_ns > seen_ns
        is_handed_on = has_woken and following is not None and following.start_ns == sleep.end_ns
        if not is_handed_on and sleep.end_ns - start_ns > shortest_ns:
            yield sleep._replace(start_ns=start_ns, after_call=start_ns == call_end_ns)
            start_ns = sleep.end_ns


def _with_exact_waker(sleep: Sleep, stops: list[tuple[int, int]]) -> Sleep:
    """Samples cannot tell several hand-overs in one interval apart, but the calls round them can.

    `stops` has each moment at which a thread fell asleep straight after a call, and that thread.
    """
    at = bisect_left(stops, (sleep.end_ns,))
    if at and sleep.before_call and sleep.until in ("woken", "unknown"):
        stop_ns, waker = stops[at - 1]
        if stop_ns > max(sleep.start_ns, sleep.end_ns - WAKING_NS):
            return sleep._replace(until="woken", wakers=(waker,), late_ns=0)
    return sleep


def _polls_as_one(
    own: Iterable[Sleep], calls: list[_Call], woke_another: set[tuple[int, int]]
) -> list[Sleep]:
    """`woke_another` has the thread and the end of each sleep after which it did so."""
    merged: list[Sleep] = []
    for sleep in own:
        while merged and sleep.until != "exited":
            earlier = merged[-1]
            if (earlier.thread, earlier.end_ns) in woke_another:
                merged[-1] = earlier._replace(rounds=1)  # It feeds another, and does not poll.
                break
            if not _goes_on_polling(earlier, sleep, calls):
                break
            rounds = merged.pop().rounds + sleep.rounds
            sleep = sleep._replace(start_ns=earlier.start_ns, rounds=rounds)
        merged.append(sleep)
    return merged


def _goes_on_polling(earlier: Sleep, later: Sleep, calls: list[_Call]) -> bool:
    if earlier.until not in ("timer", "unknown") or later.until == "process":
        return False
    longest_ns = max(earlier.length_ns, later.length_ns) if earlier.rounds and later.rounds else 0
    did_nothing = bisect_left(calls, (earlier.end_ns,)) == bisect_left(calls, (later.start_ns,))
    worked_ns = later.start_ns - earlier.end_ns
    return did_nothing and worked_ns <= min(POLLING_SHARE * longest_ns, POLLING_NS)
