"""Busy time and overlaps of a stream of intervals, without keeping the stream."""

from __future__ import annotations

from collections.abc import Iterable
from heapq import heappop, heappush

import attrs

from benchlib.model.device import Device
from benchlib.model.frozen import FrozenDict
from benchlib.model.paths import OTHER

MAX_PAIRS = 100_000
"""Overlaps of further pairs of names are pooled."""

Interval = tuple[int, int, str, bool]
"""A command's start, its end, its name, and whether it is a kernel."""


@attrs.define
class Sweep:
    """One device's intervals so far. Feed it in order of start.

    An interval that starts before an earlier one did cannot be placed. Its early part is left out
    of the unions and overlaps, and the result is marked as not exact.
    """

    sum_ns: int = 0
    busy_ns: int = 0
    kernel_busy_ns: int = 0
    reach: int = 0
    """The last end so far."""
    _kernel_reach: int = 0
    _exact: bool = True
    _first: int | None = None
    _last_start: int = 0
    _running: list[tuple[int, str]] = attrs.Factory(list)
    """A heap of the (end, name) of intervals that later ones may still overlap."""
    _counts: dict[str, int] = attrs.Factory(dict)
    """How many of those there are of each name."""
    _overlaps: dict[tuple[str, str], int] = attrs.Factory(dict)
    """A pair subtracts the moment at which it meets, and adds the one at which it parts."""

    def copy(self) -> Sweep:
        running, counts, overlaps = self._running[:], dict(self._counts), dict(self._overlaps)
        return attrs.evolve(self, running=running, counts=counts, overlaps=overlaps)

    def add(self, intervals: Iterable[Interval]) -> None:
        for start, end, name, is_kernel in intervals:
            self.sum_ns += end - start
            if self._first is None or start < self._first:
                self._first = start
            if start < self._last_start:
                start, end, self._exact = self._last_start, max(end, self._last_start), False
            self._last_start = start
            if end > self.reach:
                self.busy_ns += end - max(start, self.reach)
                self.reach = end
            if is_kernel and end > self._kernel_reach:
                self.kernel_busy_ns += end - max(start, self._kernel_reach)
                self._kernel_reach = end
            self._part_until(start)
            self._credit(name, -start)
            self._counts[name] = self._counts.get(name, 0) + 1
            heappush(self._running, (end, name))

    def add_lone(self, ns: int, kernel_ns: int) -> None:
        """Take in the length of intervals that met no other, and lay among those just added."""
        self.sum_ns += ns
        self.busy_ns += ns
        self.kernel_busy_ns += kernel_ns

    def describe(self, device: Device) -> Device:
        """`device`, with the figures of the intervals so far."""
        if self._first is None:
            return device
        final = self.copy()
        final._part_until(self.reach)
        return attrs.evolve(
            device,
            sum_ns=self.sum_ns,
            busy_ns=self.busy_ns,
            kernel_busy_ns=self.kernel_busy_ns,
            span_ns=self.reach - self._first,
            overlaps=FrozenDict(sorted(item for item in final._overlaps.items() if item[1])),
            exact=self._exact,
        )

    def _part_until(self, moment: int) -> None:
        while self._running and self._running[0][0] <= moment:
            end, name = heappop(self._running)
            self._counts[name] -= 1
            if not self._counts[name]:
                del self._counts[name]
            self._credit(name, end)

    def _credit(self, name: str, moment: int) -> None:
        overlaps = self._overlaps
        for other, count in self._counts.items():
            pair = (name, other) if name <= other else (other, name)
            if pair not in overlaps and len(overlaps) >= MAX_PAIRS:
                pair = (OTHER, OTHER)
            overlaps[pair] = overlaps.get(pair, 0) + count * moment


def measure(device: Device, intervals: Iterable[Interval]) -> Device:
    """`device`, with the figures of all its intervals, in any order."""
    sweep = Sweep()
    sweep.add(sorted(intervals))
    return sweep.describe(device)
