"""A device in a recording: its queues, and the intervals in which it was busy."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from benchlib.analysis.sweep import Sweep
from benchlib.capture.columns import INTERVAL, column_of, sort_intervals, without_lone
from benchlib.capture.records import DeviceLabel, QueueLabel

Names = Sequence[tuple[str, bool]]
"""For each number that an interval has, the command's name and whether it is a kernel."""

_STEP = 8_192
"""How many intervals are swept at a time, which keeps each call into C short."""


class DeviceIntervals:
    """The latest intervals singly, since they come in any order; all before them as a `Sweep`."""

    def __init__(self, label: DeviceLabel, index: int, lag: int, names: Names) -> None:
        self.label = label
        self.index = index
        self.queues: list[tuple[QueueLabel, str]] = []
        """Each with the name that it has unless the user gives it one."""
        self._latest = bytearray()
        self._earliest: list[tuple[int, int]] = []
        """For each stretch of those, its length and its first start."""
        self._names = names
        self._swept = Sweep()
        self._lag = lag
        self._due = lag + min(lag // 4, _STEP)

    def count(self) -> int:
        return len(self._latest) // INTERVAL.size

    def add(self, intervals: bytes, earliest: int) -> None:
        stretch = len(intervals) // INTERVAL.size, earliest
        self._latest += intervals
        self._earliest += (stretch,)

    def copy(self) -> DeviceIntervals:
        twin = DeviceIntervals(self.label, self.index, self._lag, self._names)
        twin.queues, twin._swept, twin._earliest = self.queues[:], self._swept, self._earliest[:]
        twin._latest = self._latest[:]
        return twin

    def busy_until(self, stamp: int, latest: int) -> int:
        """The last end among those of the `latest` intervals that started before `stamp`."""
        intervals = sort_intervals(self._latest[-latest * INTERVAL.size :])
        started = bisect_left(column_of(intervals, 0), stamp)
        return column_of(intervals, 3)[started - 1] if started else 0

    def rename(self, start: int, old: int, new: int) -> None:
        for at in range(len(self._latest) - INTERVAL.size, -1, -INTERVAL.size):
            started, end, number, _ = INTERVAL.unpack_from(self._latest, at)
            if (started, number) == (start, old):
                INTERVAL.pack_into(self._latest, at, start, end, new, 0)
                return

    def trim(self) -> None:
        """Sweep the intervals that came first, once enough later ones stand behind them."""
        if self.count() < self._due:
            return
        count, stretches, surplus = 0, 0, self.count() - self._lag
        for length, _ in self._earliest:
            if count + length > surplus:
                break
            count, stretches = count + length, stretches + 1
        self._sweep(stretches, min((start for _, start in self._earliest[stretches:]), default=0))
        self._due = self.count() + min(self._lag // 4, _STEP)

    def sweep(self, until: int = 1 << 63) -> Sweep:
        """Sweep the intervals that started up to this stamp."""
        self._sweep(len(self._earliest), until)
        return self._swept

    def _sweep(self, stretches: int, until: int) -> None:
        """Of the first so many stretches, what starts later than `until` stays."""
        size = INTERVAL.size * sum(length for length, _ in self._earliest[:stretches])
        ordered, names = sort_intervals(self._latest[:size]), self._names
        cut = INTERVAL.size * bisect_right(column_of(ordered, 0), until)

        sweep, is_kernel = self._swept.copy(), bytes(kernel for _, kernel in names)
        meeting, lone_ns, kernel_ns = without_lone(ordered[:cut], sweep.reach, is_kernel)
        starts, ends, numbers = (column_of(meeting, field).tolist() for field in range(3))
        kernels = [at for at, number in enumerate(numbers) if is_kernel[number]]
        sweep.add(starts, ends, lambda at: names[numbers[at]][0], kernels)
        sweep.add_lone(lone_ns, kernel_ns)

        rest = ordered[cut:]
        stretch = [(len(rest) // INTERVAL.size, column_of(rest, 0)[0])] if rest else []
        self._swept, self._earliest[:stretches], self._latest[:size] = sweep, stretch, rest
