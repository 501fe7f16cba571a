"""One consistent reading of books that other threads may be writing to."""

from __future__ import annotations

from collections import Counter
from itertools import chain
from operator import attrgetter
from threading import get_ident
from typing import NamedTuple

from benchlib.record.books import Books, Tally
from benchlib.record.stack import Stacks, TrackFields, refresh

Stay = tuple[str, int, int, TrackFields]
"""An account, a start, an end and a track."""


class Reading(NamedTuple):
    books: Books
    now: int
    self_ns: Counter[Tally]
    """Open blocks included."""
    wait_ns: Counter[Tally]
    """Waits that are going on included."""
    carried_over: Counter[Tally]
    """Calls that were open at the reset, on stacks that have not moved since."""
    open_stays: list[Stay]


def read(stacks: Stacks) -> Reading:
    books, everyone = stacks.books, stacks.all()
    for stack in everyone:
        if stack.thread == get_ident():
            refresh(stack)
            if books.cpu:
                stack.charge_cpu()

    # No bytecode runs inside this `list`, so no thread can charge between two of its reads.
    while True:
        tallies = list(books.tallies.values())
        figures = list(
            chain(
                map(attrgetter("self_ns", "wait_ns"), tallies),
                map(attrgetter("books", "since", "waiting_since", "top.tally"), everyone),
            )
        )
        if len(tallies) == len(books.tallies):
            break
    now = books.clock()

    reading = Reading(books, now, Counter(), Counter(), Counter(), [])
    for tally, (self_ns, wait_ns) in zip(tallies, figures, strict=False):
        reading.self_ns[tally], reading.wait_ns[tally] = self_ns, wait_ns
    for stack, (used, since, waiting, top) in zip(everyone, figures[len(tallies) :], strict=True):
        current = books.counterpart(top)
        reading.self_ns[current] += max(now - (since if used is books else books.started), 0)
        if waiting is not None:
            reading.wait_ns[current] += max(now - max(waiting, books.started), 0)
        for entry in stack.entries():
            tally = books.counterpart(entry.tally)
            reading.carried_over[tally] += tally is not entry.tally
            if not tally.paused and entry.start <= now:
                start = max(entry.start, books.started)
                reading.open_stays.append((tally.path, start, now, stack.track))
    return reading
