"""Ties a device's clock to the host's.

A command is stamped QUEUED at some moment of the call that enqueues it. So each call bounds the
offset between the two clocks from both sides, and many calls bound it tightly. This works on
every driver, which `device_and_host_timer` does not.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import sub

import attrs

from benchlib.intercept.records import CALLED, QUEUED, RETURNED, Records
from benchlib.model.device import Clock

WINDOW_NS = 250_000_000
"""Clocks drift, so the offset is found anew for each stretch of this length."""
MAX_DRIFT = 2_000
"""Clocks that agree part by at most 1 ns in this many, which is as fast as NTP slews."""
RATE_TOLERANCE = 0.02


@attrs.define
class _Window:
    """From the stamp `first` to `last`, host time less stamp lies between `low` and `high`."""

    first: int
    last: int
    low: int
    high: int

    def narrow(self, other: _Window) -> None:
        slack = max(self.last - other.first, other.last - self.first) // MAX_DRIFT
        low, high = max(self.low, other.low - slack), min(self.high, other.high + slack)
        if low <= high:
            self.low, self.high = low, high


def telling_calls(groups: Iterable[Records], zero_ns: int) -> Iterator[tuple[int, int, int]]:
    """For `align`. Of many calls in a short time, the first, the last and the tightest will do."""
    for records in groups:
        for _, part in records.by_window(WINDOW_NS // 8, zero_ns):
            queued, called, returned = part[QUEUED], part[CALLED], part[RETURNED]
            chosen: Sequence[int] = range(len(queued))
            if len(chosen) > 4:
                lows, highs = list(map(sub, called, queued)), list(map(sub, returned, queued))
                if (low := max(lows)) <= (high := min(highs)):
                    chosen = 0, lows.index(low), highs.index(high), -1
            for at in chosen:
                yield queued[at], called[at] - zero_ns, returned[at] - zero_ns


def align(calls: Iterable[tuple[int, int, int]]) -> Clock | None:
    """A clock from (QUEUED stamp, host time before the call, host time after it) triples."""
    windows: list[_Window] = []
    for stamp, called, returned in sorted(calls):
        low, high = called - stamp, returned - stamp
        w = windows[-1] if windows else None
        if w and stamp - w.first < WINDOW_NS and low <= w.high and w.low <= high:
            w.last = stamp
            if low > w.low:
                w.low = low
            if high < w.high:
                w.high = high
        else:
            windows.append(_Window(stamp, stamp, low, high))
    if not windows:
        return None

    rate = _wrong_rate(windows[0], windows[-1])
    if rate is None:
        # A window of slow, blocking calls is poorly bounded. Tighten it with the adjacent ones.
        for neighbour, window in (*pairwise(windows), *pairwise(reversed(windows))):
            window.narrow(neighbour)

    # The lower bound is the estimate: QUEUED is stamped early in a call, however long it blocks.
    points: list[tuple[int, int]] = []
    error = 0
    for w in windows:
        error = max(error, w.high - w.low)
        for stamp in (w.first, w.last):
            host = stamp + w.low
            if points and host < points[-1][1]:
                error = max(error, points[-1][1] - host + w.high - w.low)
                host = points[-1][1]
            if not points or stamp > points[-1][0]:
                points.append((stamp, host))
    return Clock(tuple(points), error, rate)


def _wrong_rate(early: _Window, late: _Window) -> float | None:
    """Device ns for each host ns, if no reading of the two windows' bounds makes that 1."""
    on_device = late.last - early.first
    least, most = on_device + late.low - early.high, on_device + late.high - early.low
    margin = RATE_TOLERANCE * on_device + 1_000_000  # Some clocks tick in milliseconds.
    if least > on_device + margin or most < on_device - margin:
        on_host = on_device + late.low - early.low
        return on_device / on_host if on_device and on_host > 0 else None
    return None
