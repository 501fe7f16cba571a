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

SHORTEST_NS, SHORTEST_SHARE, ALWAYS_NS = 2_000_000, 0.002, 40_000_000
"""A sampled sleep counts if it spans two samples, whose interval grows with the run."""
POLLING_SHARE = 0.25
"""With less work than this between them, sleeps that time out are one loop that polls."""

Stretches = list[tuple[int, int]]
"""Starts and ends, in order."""


def sleeps(snapshot: Snapshot) -> Iterator[Join]:
    by_thread = defaultdict(list)
    for join in snapshot.timeline.joins:
        by_thread[join.thread].append(join)
    vague = {j.thread for j in snapshot.timeline.joins if j.sampled or j.until == "unknown"}
    calls = _calls(snapshot.timeline, vague) if vague else {}
    shortest_ns = min(max(SHORTEST_NS, SHORTEST_SHARE * (snapshot.elapsed_ns or 0)), ALWAYS_NS)
    for thread, joins in by_thread.items():
        own_calls = calls.get(thread, [])
        timed = [join for join in joins if not join.sampled]
        known = sorted([*own_calls, *((join.start_ns, join.end_ns) for join in timed)])
        sampled = [part for join in joins if join.sampled for part in _outside(join, known)]
        yield from _polls_as_one(timed, own_calls)
        yield from (j for j in _polls_as_one(sampled, known) if _length_ns(j) >= shortest_ns)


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
    """The parts of a sampled sleep of which nothing more exact is known."""
    start = join.start_ns
    first, last = (bisect_left(known, (moment,)) for moment in (start, join.end_ns))
    for known_start, known_end in (*known[max(first - 1, 0) : last], (join.end_ns, join.end_ns)):
        if known_start - start >= SHORTEST_NS // 4:
            yield attrs.evolve(join, start_ns=start, end_ns=known_start)
        start = max(start, known_end)


def _polls_as_one(joins: Iterable[Join], known: Stretches) -> list[Join]:
    merged: list[Join] = []
    previous = None
    for join in sorted(joins, key=attrgetter("start_ns")):
        if previous and previous.until == "unknown" and _is_next_poll(previous, join, known):
            merged[-1] = attrs.evolve(join, start_ns=merged[-1].start_ns)
        else:
            merged.append(join)
        previous = join
    return merged


def _is_next_poll(previous: Join, join: Join, known: Stretches) -> bool:
    is_soon = join.start_ns - previous.end_ns <= POLLING_SHARE * _length_ns(previous)
    did_nothing = bisect_left(known, (previous.end_ns,)) == bisect_left(known, (join.start_ns,))
    return is_soon and did_nothing and join.until != "process"


def _length_ns(join: Join) -> int:
    return join.end_ns - join.start_ns
