"""Tells whether a device's stamps count Apple silicon's ticks of 125/3 ns, and converts them.

QUEUED is stamped during the call that enqueues, so two calls bound the rate of the device's clock.
A delay only widens those bounds. Stamps are taken for ns unless several calls rule that out and
every call fits ticks. No other rate is ever applied.
"""

from __future__ import annotations

import sys
from collections import defaultdict, deque

SLACK_NS, MAX_DRIFT = 100_000, 1_000
APART_NS = 2_000_000
"""Calls that are closer to the first rule nothing out."""
PROOFS = 3


def _in_ns(ticks: int) -> int:
    return ticks * 125 // 3


class Unit:
    """That of one device's stamps."""

    def __init__(self) -> None:
        self.is_tick: bool | None = None
        """None until the calls have shown it."""
        self.unconverted_calls: deque[int] = deque(maxlen=1_000)
        """When the latest commands were enqueued whose stamps were passed on before that."""
        self._first: tuple[int, int, int] | None = None
        self._proofs: set[int] = set()

    def observe(self, called: int, returned: int, stamps: tuple[int, ...], now: int) -> None:
        """Take in a command that has ended by `now`. The other times are its call's."""
        queued, _, start, end = stamps
        if self.is_tick is not None or not 0 < queued <= start <= end:
            return
        self._first = self._first or (called, returned, queued)
        first_called, first_returned, first_queued = self._first
        least_ns, most_ns = called - first_returned, returned - first_called
        since_ns = _in_ns(queued - first_queued)
        slack_ns = SLACK_NS + abs(since_ns) // MAX_DRIFT
        is_possible = _in_ns(end - queued) <= (now - called) * (1 + 1 / MAX_DRIFT) + SLACK_NS
        if not (is_possible and least_ns - slack_ns <= since_ns <= most_ns + slack_ns):
            self.is_tick = False
            return
        if max(least_ns, -most_ns) > max(APART_NS, 10 * abs(queued - first_queued)):
            self._proofs.add(queued)
        # On macOS the host's clock counts the same ticks, so one call can show it.
        is_hosts = sys.platform == "darwin" and abs(_in_ns(queued) - called) < APART_NS
        if is_hosts or len(self._proofs) >= PROOFS:
            self.is_tick = True

    def ns(self, difference: int) -> int:
        """The time between two stamps."""
        return _in_ns(difference) if self.is_tick else difference

    def unconverted_since(self, host_ns: int) -> int:
        """How many commands from then on have times that are too short."""
        return sum(called >= host_ns for called in self.unconverted_calls) if self.is_tick else 0

    def converted(self, stamp: int) -> int:
        """In ns. One that is invalid stays so, and those that were passed on stay in order."""
        if not self.is_tick or stamp <= 0:
            return stamp
        zero = self._first[2] if self._first and self.unconverted_calls else 0
        stamp = zero + _in_ns(stamp - zero)
        return stamp if stamp < 1 << 63 else 0


units: defaultdict[int, Unit] = defaultdict(Unit)
"""By the device's address."""
