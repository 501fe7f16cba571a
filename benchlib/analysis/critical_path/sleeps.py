"""Turns the timeline's joins into sleeps that overlap nothing else that their thread did."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

import attrs

from benchlib.model.join import Join
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Timeline

SHORTEST_NS, SHORTEST_SHARE = 2_000_000, 0.002
"""A sampled sleep counts if it spans two samples, whose interval grows with the run."""
LATE_SAMPLE_NS = 40_000_000
"""The most that a sample is taken to be off by: two of the longest intervals."""
POLLING_NS, POLLING_SHARE = 200_000_000, 0.25
"""With less work than this between them, sleeps that time out are one loop that polls."""
MARGIN_SHARE = 0.02

Stretches = list[tuple[int, int]]
"""Starts and ends, in order."""


def sleeps(snapshot: Snapshot) -> Iterator[Join]:
    by_thread = defaultdict(list)
    for join in snapshot.timeline.joins:
        by_thread[join.thread].append(join)
    vague = {j.thread for j in snapshot.timeline.joins if j.sampled or j.until == "unknown"}
    calls = _calls(snapshot.timeline, vague) if vague else {}
    shortest_ns = max(SHORTEST_NS, min(SHORTEST_SHARE * (snapshot.elapsed_ns or 0), LATE_SAMPLE_NS))
    for thread, joins in by_thread.items():
        own_calls = calls.get(thread, [])
        timed = [join for join in joins if not join.sampled]
        known = sorted([*own_calls, *((join.start_ns, join.end_ns) for join in timed)])
        sampled = [part for join in joins if join.sampled for part in _outside(join, known)]
        yield from _polls_as_one(timed, own_calls)
        polls = [join for join in _polls_as_one(sampled, known) if _length_ns(join) >= shortest_ns]
        starts = sorted([*(start for start, _ in known), *(join.start_ns for join in polls)])
        yield from (_with_margin(join, starts, snapshot.elapsed_ns or 0) for join in polls)


def _calls(timeline: Timeline, threads: set[int]) -> dict[int, Stretches]:
    """When each of these threads was in OpenCL."""
    found: dict[int, Stretches] = {thread: [] for thread in threads}
    for command in (*timeline.commands, *timeline.markers):
        if command.track and command.track.thread in found:
            found[command.track.thread].append((command.called_ns or 0, command.returned_ns or 0))
    for wait in (*timeline.waits, *timeline.builds):
        if wait.track.thread in found:
            found[wait.track.thread].append((wait.start_ns, wait.end_ns))
    return {thread: sorted(stretches) for thread, stretches in found.items()}


def _outside(join: Join, known: Stretches) -> Iterator[Join]:
    """The parts of a sampled sleep of which nothing more exact is known.

    A short part beside a longer wait is only that wait, seen by a sample that came late.
    """
    start, before_ns = join.start_ns, 0
    first, last = (bisect_left(known, (moment,)) for moment in (start, join.end_ns))
    for known_start, known_end in (*known[max(first - 1, 0) : last], (join.end_ns, join.end_ns)):
        if known_end < start:
            continue
        if known_start - start > min(max(before_ns, known_end - known_start), LATE_SAMPLE_NS):
            yield attrs.evolve(join, start_ns=start, end_ns=known_start)
        start, before_ns = known_end, known_end - known_start


def _polls_as_one(joins: Iterable[Join], known: Stretches) -> list[Join]:
    merged: list[Join] = []
    for join in sorted(joins, key=attrgetter("start_ns")):
        while merged and _goes_on_polling(merged[-1], join, known):
            join = attrs.evolve(join, start_ns=merged.pop().start_ns)
        merged.append(join)
    return merged


def _goes_on_polling(earlier: Join, later: Join, known: Stretches) -> bool:
    if earlier.until != "unknown" or later.until == "process":
        return False
    allowed_ns = min(POLLING_SHARE * max(_length_ns(earlier), _length_ns(later)), POLLING_NS)
    did_nothing = bisect_left(known, (earlier.end_ns,)) == bisect_left(known, (later.start_ns,))
    return did_nothing and later.start_ns - earlier.end_ns <= allowed_ns


def _with_margin(join: Join, starts: list[int], elapsed_ns: int) -> Join:
    """What a sleep waited for may have come after the last sample that saw it."""
    at = bisect_left(starts, join.end_ns)
    end_ns = join.end_ns + min(round(MARGIN_SHARE * _length_ns(join)), LATE_SAMPLE_NS)
    return attrs.evolve(
        join, end_ns=min(end_ns, max(elapsed_ns, join.end_ns), *starts[at : at + 1])
    )


def _length_ns(join: Join) -> int:
    return join.end_ns - join.start_ns
