"""A count and a time for each window of a run: what a `Series` is frozen from."""

from __future__ import annotations

from operator import add
from typing import NamedTuple

MAX_WINDOWS = 64
NARROWEST_NS = 1 << 24


def window_for(elapsed_ns: int) -> int:
    """The width that doubles as a run grows, so that `MAX_WINDOWS` cover it."""
    return max(NARROWEST_NS, 1 << (elapsed_ns // MAX_WINDOWS).bit_length())


class Windows(NamedTuple):
    """The fields of a `Series`. It never changes, so no thread or signal handler can tear it."""

    window_ns: int = NARROWEST_NS
    counts: tuple[int, ...] = ()
    totals_ns: tuple[int, ...] = ()

    def including(self, at_ns: int, count: int, total_ns: int) -> Windows:
        """`at_ns` counts from the start of the recording."""
        width, counts, totals = self.widened(window_for(at_ns))
        at = at_ns // width
        return Windows(width, _with_more(counts, at, count), _with_more(totals, at, total_ns))

    def widened(self, window_ns: int) -> Windows:
        width, counts, totals = self
        while width < window_ns:
            width, counts, totals = 2 * width, _in_pairs(counts), _in_pairs(totals)
        return Windows(width, counts, totals)


def _with_more(values: tuple[int, ...], at: int, amount: int) -> tuple[int, ...]:
    values += (0,) * (at + 1 - len(values))
    return (*values[:at], values[at] + amount, *values[at + 1 :])


def _in_pairs(values: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(add, values[::2], (*values[1::2], 0)))
