"""How a count and a time are spread over a run, in bounded space."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import zip_longest

import attrs


@attrs.frozen
class Series:
    """Windows of equal width, from the start of the recording. Empty ones at the end are cut."""

    window_ns: int = 1
    counts: tuple[int, ...] = ()
    totals_ns: tuple[int, ...] = ()

    def widened(self, window_ns: int) -> Series:
        step = window_ns // self.window_ns
        if step <= 1:
            return self
        starts = range(0, len(self.counts), step)
        counts, totals = (
            tuple(sum(values[at : at + step]) for at in starts)
            for values in (self.counts, self.totals_ns)
        )
        return Series(self.window_ns * step, counts, totals)

    def delayed(self, ns: int) -> Series:
        """On a clock that started so much earlier, to the nearest window."""
        empty = (0,) * round(ns / self.window_ns) if self.counts else ()
        return Series(self.window_ns, empty + self.counts, empty + self.totals_ns)

    @classmethod
    def sum(cls, parts: Iterable[Series]) -> Series:
        filled = [part for part in parts if part.counts]
        window_ns = max((part.window_ns for part in filled), default=1)
        alike = [part.widened(window_ns) for part in filled]
        return cls(
            window_ns,
            tuple(map(sum, zip_longest(*(part.counts for part in alike), fillvalue=0))),
            tuple(map(sum, zip_longest(*(part.totals_ns for part in alike), fillvalue=0))),
        )
