"""A device's busy time and overlaps, from commands that finish in any order."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable

import attrs

from benchlib.analysis.sweep import Sweep
from benchlib.intercept.columns import (
    INTERVAL,
    column_of,
    intervals_of,
    sort_intervals,
    without_lone,
)
from benchlib.recording.window import Group

MAX_AHEAD = 100_000
"""Intervals. Past so many, the earliest are swept although an earlier one is still to come."""


@attrs.frozen
class BusyTime:
    sweep: Sweep = attrs.Factory(Sweep)
    _ahead: bytes = b""
    """The intervals that must wait for one that starts before them."""
    _names: tuple[tuple[str, bool], ...] = ()
    """For each number that those have, the command's name and whether it is a kernel."""

    def including(self, groups: Iterable[Group], until: int = 1 << 63) -> BusyTime:
        """With more timed commands. None of those still to come starts before `until`."""
        numbers, parts = {name: number for number, name in enumerate(self._names)}, [self._ahead]
        for group in groups:
            number = numbers.setdefault((group.name, group.site.kind == "kernel"), len(numbers))
            parts.append(intervals_of(group.records.values, number))
        ordered, names = sort_intervals(b"".join(parts)), tuple(numbers)
        starts = column_of(ordered, 0)
        cut = INTERVAL.size * max(bisect_right(starts, until), len(starts) - MAX_AHEAD)

        sweep, is_kernel = self.sweep.copy(), bytes(kernel for _, kernel in names)
        meeting, lone_ns, kernel_ns = without_lone(ordered[:cut], sweep.reach, is_kernel)
        rows = INTERVAL.iter_unpack(meeting)
        sweep.add((start, end, *names[number]) for start, end, number, _ in rows)
        sweep.add_lone(lone_ns, kernel_ns)
        return BusyTime(sweep, ordered[cut:], names if cut < len(ordered) else ())
