"""Where Python code writes its records, until the stream takes them."""

from __future__ import annotations

import itertools
import os
from array import array
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from benchlib.intercept.records import (
    DETAIL,
    END,
    PACKED,
    QUEUED,
    START,
    SUBMIT,
    WIDTH,
    Record,
    Records,
    Site,
    figure_of,
)
from benchlib.runtime import threads, ticks
from benchlib.runtime.originals import now_ns

PackedRow = tuple[Site, bytes, tuple[int, ...]]
"""A site, a packed record, and the ids in its wait list."""

new_id = itertools.count(1, 2).__next__
"""Odd, since the layer's are even."""

finished: list[Any] = []
"""The parts of rows, flat and with shared sites. Objects that live until the next batch would
set off the garbage collector's full, slow passes."""
_sites: dict[Site, Site] = {}
waiting: dict[object, tuple[Site, int]] = {}
"""The site and the start of each wait or build that is going on."""
latest_wait = range(0)
"""From its start to its end."""


def begin_wait(token: object, site: Site, called: int) -> None:
    waiting[token] = site, called
    threads.current().waiting[0] = 1


def end_wait(token: object) -> None:
    global latest_wait
    if ended := waiting.pop(token, None):
        thread, latest_wait = threads.current(), range(ended[1], now_ns())
        thread.waited_ns += latest_wait.stop - latest_wait.start
        thread.waiting[0] = 0


def write(site: Site, record: Record, wait_list: tuple[int, ...] = ()) -> None:
    finished.extend(row(site, record, wait_list))


def row(site: Site, record: Iterable[int], wait_list: tuple[int, ...]) -> PackedRow:
    return _sites.setdefault(site, site), PACKED.pack(*record), wait_list


def take() -> list[Records]:
    parts = finished[:]
    groups = group(zip(parts[0::3], parts[1::3], parts[2::3], strict=True))
    del finished[: len(parts)]
    _sites.clear()
    for records in groups:
        if records.site.type and records.site.queue and records.site.outcome == "timed":
            _convert_stamps(records, ticks.units.get(records.site.queue.device.address))
    return groups


def _convert_stamps(records: Records, unit: ticks.Unit | None) -> None:
    """As late as can be, when most is known of the unit."""
    if unit and unit.is_tick:
        for column in QUEUED, SUBMIT, START, END:
            records.values[column::WIDTH] = array("q", map(unit.converted, records[column]))
    elif unit and unit.is_in_doubt:  # They count as invalid.
        records.values[START::WIDTH] = array("q", [0] * len(records))


def open_waits() -> list[Records]:
    now = now_ns()
    return group(
        (site._replace(outcome="pending"), PACKED.pack(*Record(0, called, now)), ())
        for site, called in list(waiting.values())
    )


def group(rows: Iterable[PackedRow]) -> list[Records]:
    by_site, details = defaultdict(list), defaultdict[Site, bytearray](bytearray)
    for site, packed, wait_list in rows:
        by_site[site].append(packed)
        for awaited in wait_list:
            details[site] += DETAIL.pack(PACKED.unpack(packed)[0], figure_of("after"), awaited)
    return [Records(site, rows, bytes(details[site])) for site, rows in by_site.items()]


def _forget_in_child() -> None:
    finished.clear()
    waiting.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
