"""Busy time and overlaps of a stream of intervals, without keeping the stream."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush

import attrs

from benchlib.model.device import Device
from benchlib.model.frozen import FrozenDict
from benchlib.model.paths import OTHER

MAX_PAIRS = 100_000
"""Overlaps of further pairs of names are pooled."""


@attrs.define
class Union:
    """The length of the union of intervals that arrive in order of start."""

    ns: int = 0
    reach: int = 0

    def add(self, starts: Sequence[int], ends: Sequence[int]) -> list[int]:
        """Take in more intervals, and return the indices of those that begin inside another."""
        reach, overlapping = self.reach, []
        for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
            if start < reach:
                overlapping.append(index)
                start = reach
            if end > reach:
                self.ns += end - start
                reach = end
        self.reach = reach
        return overlapping


@attrs.define
class Sweep:
    """One device's intervals so far. Feed it batches in order of start.

    An interval that starts before one of an earlier batch did cannot be placed. Its early part
    is left out of the unions and overlaps, and the result is marked as not exact.
    """

    sum_ns: int = 0
    exact: bool = True
    _first: int | None = None
    _frontier: int = 0
    _busy: Union = attrs.Factory(Union)
    _kernels: Union = attrs.Factory(Union)
    _running: list[tuple[int, str]] = attrs.Factory(list)
    """A heap of the (end, name) of intervals that later ones may still overlap."""
    _counts: dict[str, int] = attrs.Factory(dict)
    """How many of those there are of each name."""
    _overlaps: dict[tuple[str, str], int] = attrs.Factory(dict)
    """A pair subtracts the moment at which it meets, and adds the one at which it parts."""

    def copy(self) -> Sweep:
        return attrs.evolve(
            self,
            busy=attrs.evolve(self._busy),
            kernels=attrs.evolve(self._kernels),
            running=list(self._running),
            counts=dict(self._counts),
            overlaps=dict(self._overlaps),
        )

    def add(
        self,
        starts: Sequence[int],
        ends: Sequence[int],
        name_of: Callable[[int], str],
        kernels: Sequence[int],
    ) -> None:
        """Take in a batch sorted by start. `kernels` lists the indices of its kernels.

        Names come by index and on demand, since a lone in-order queue needs none but the last.
        """
        if not starts:
            return
        self.sum_ns += sum(ends) - sum(starts)
        self._first = starts[0] if self._first is None else min(self._first, starts[0])
        if starts[0] < self._frontier:
            self.exact = False
            starts = [max(start, self._frontier) for start in starts]
            ends = [max(end, self._frontier) for end in ends]
        self._frontier = starts[-1]

        before = self._busy.ns
        alike = len(kernels) == len(starts) and self._kernels.reach == self._busy.reach
        overlapping = self._busy.add(starts, ends)
        if alike:
            self._kernels = Union(self._kernels.ns + self._busy.ns - before, self._busy.reach)
        else:
            self._kernels.add([starts[i] for i in kernels], [ends[i] for i in kernels])
        # One that is not among these began on an idle device, and ended before the next began.
        for i in sorted({*overlapping, *(i - 1 for i in overlapping if i), len(starts) - 1}):
            self._part_until(starts[i])
            name = name_of(i)
            self._credit(name, -starts[i])
            self._counts[name] = self._counts.get(name, 0) + 1
            heappush(self._running, (ends[i], name))

    @property
    def reach(self) -> int:
        """The last end so far."""
        return self._busy.reach

    def add_lone(self, ns: int, kernel_ns: int) -> None:
        """Take in the length of intervals that met no other, and lay within the last batch."""
        self.sum_ns += ns
        self._busy.ns += ns
        self._kernels.ns += kernel_ns

    def describe(self, device: Device) -> Device:
        """`device`, with the figures of the intervals so far."""
        if self._first is None:
            return device
        final = self.copy()
        final._part_until(self._busy.reach)
        return attrs.evolve(
            device,
            sum_ns=self.sum_ns,
            busy_ns=self._busy.ns,
            kernel_busy_ns=self._kernels.ns,
            span_ns=self._busy.reach - self._first,
            overlaps=FrozenDict(sorted(item for item in final._overlaps.items() if item[1])),
            exact=self.exact,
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


def measure(device: Device, intervals: Iterable[tuple[int, int, str, bool]]) -> Device:
    """`device`, with the figures of all its (start, end, name, is a kernel), in any order."""
    ordered = sorted(intervals)
    sweep = Sweep()
    sweep.add(
        [interval[0] for interval in ordered],
        [interval[1] for interval in ordered],
        lambda i: ordered[i][2],
        [i for i, interval in enumerate(ordered) if interval[3]],
    )
    return sweep.describe(device)
