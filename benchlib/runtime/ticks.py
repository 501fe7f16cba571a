"""Tells whether a device's stamps count Apple silicon's ticks of 125/3 ns, and converts them.

One command settles it if its QUEUED is the time on one of the host's clocks, in either unit, or if
it does not fit ticks. Else it takes two signs of ticks:

- The device is Apple's.
- A wait ended just when a command did, if that is read in ticks.
- Two calls were much further apart than their QUEUED stamps, if those are read in ns.

While there is just one sign, the stamps are not used. No other rate is ever applied.
"""

from __future__ import annotations

from collections import defaultdict

from benchlib.runtime.originals import now_ns, time

SLACK_NS, MAX_DRIFT = 100_000, 1_000
APART_NS = 1_000_000
"""Calls that are closer together, and waits that are shorter, are no sign."""


def _in_ns(ticks: int) -> int:
    return ticks * 125 // 3


class Unit:
    """The unit of one device's stamps."""

    def __init__(self) -> None:
        self.is_tick: bool | None = None
        """None until the commands have shown it."""
        self._first: tuple[int, int, int] | None = None
        self._signs: set[object] = set()

    @property
    def is_in_doubt(self) -> bool:
        return self.is_tick is None and bool(self._signs)

    def note_name(self, device: str) -> None:
        if device.startswith("Apple "):
            self._signs.add("name")

    def observe(
        self, called: int, returned: int, stamps: tuple[int, ...], now: int, wait: range = range(0)
    ) -> None:
        """Take in a command that has ended by `now`, with its call's times and the latest wait."""
        queued, _, start, end = stamps
        if self.is_tick is not None or not 0 < queued <= start <= end:
            return
        self._first = self._first or (called, returned, queued)
        first_called, first_returned, first_queued = self._first
        least_ns, most_ns = called - first_returned, returned - first_called
        since_ns, length_ns = _in_ns(queued - first_queued), _in_ns(end - queued)
        slack_ns = SLACK_NS + abs(since_ns) // MAX_DRIFT
        is_possible = length_ns <= (now - called) * (1 + 1 / MAX_DRIFT) + SLACK_NS
        if not (is_possible and least_ns - slack_ns <= since_ns <= most_ns + slack_ns):
            self.is_tick = False
            return
        waited_ns = wait.stop - max(wait.start, called)
        if waited_ns > APART_NS and abs(called + length_ns - wait.stop) < waited_ns // 4:
            self._signs.add(wait)
        if (apart_ns := max(least_ns, -most_ns)) > max(APART_NS, 10 * abs(queued - first_queued)):
            is_vague = most_ns - least_ns > 10 * apart_ns  # Long calls fit other rates too.
            self._signs.add("vague calls" if is_vague else queued)
        if _is_hosts_time(queued, called, returned):
            self.is_tick = False
        elif _is_hosts_time(_in_ns(queued), called, returned) or len(self._signs) > 1:
            self.is_tick = True

    def ns(self, difference: int) -> int:
        """The time between two stamps."""
        return _in_ns(difference) if self.is_tick else difference

    def converted(self, stamp: int) -> int:
        """In ns. The first stamp keeps its value, and an invalid one stays invalid."""
        if not (self.is_tick and self._first and stamp > 0):
            return stamp
        stamp = self._first[2] + _in_ns(stamp - self._first[2])
        return stamp if 0 < stamp < 1 << 63 else 0


def _is_hosts_time(ns: int, called: int, returned: int) -> bool:
    """Whether one of the clocks that drivers read showed this time during the call."""
    clocks = [now_ns(), time.time_ns()]
    if hasattr(time, "CLOCK_MONOTONIC_RAW"):
        clocks.append(time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW))
    return any(called - APART_NS < ns - at + clocks[0] < returned + APART_NS for at in clocks)


units: defaultdict[int, Unit] = defaultdict(Unit)
"""By the device's address."""
