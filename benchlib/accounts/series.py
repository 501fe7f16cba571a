"""A count and a time for each window of a run: what a `Series` is frozen from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

MAX_WINDOWS = 64
NARROWEST_NS = 1 << 24


def window_for(elapsed_ns: int) -> int:
    """The width that doubles as a run grows, so that `MAX_WINDOWS` cover it."""
    return max(NARROWEST_NS, 1 << (elapsed_ns // MAX_WINDOWS).bit_length())


class Windows(NamedTuple):
    """It never changes, so no thread or signal handler can tear it."""

    width_ns: int = NARROWEST_NS
    filled: Mapping[int, tuple[int, int]] = {}
    """The count and the total, by the window's index."""

    def including(self, at_ns: int, count: int, total_ns: int) -> Windows:
        """`at_ns` counts from the start of the recording."""
        width, filled = self
        if at_ns >= width * MAX_WINDOWS:
            width, counts, totals = self.series(window_for(at_ns))
            filled = {at: (counts[at], totals[at]) for at in range(len(counts)) if counts[at]}
        counted, summed = filled.get(at_ns // width, (0, 0))
        return Windows(width, {**filled, at_ns // width: (counted + count, summed + total_ns)})

    def series(self, width_ns: int) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
        """The fields of a `Series` whose windows are at least so wide."""
        step = max(width_ns // self.width_ns, 1)
        counts = [0] * (max(self.filled, default=-1) // step + 1)
        totals = counts.copy()
        for at, (count, total_ns) in self.filled.items():
            counts[at // step] += count
            totals[at // step] += total_ns
        return self.width_ns * step, tuple(counts), tuple(totals)
