"""Running statistics of durations: what a `Distribution` is frozen from."""

from __future__ import annotations

from collections import defaultdict

from benchlib.record.compiled import twin


@twin
class Meter:
    __slots__ = ("_buckets", "_longest", "_shortest", "_squares", "_total")

    def __init__(self) -> None:
        self._total = self._squares = self._longest = 0
        self._shortest = 1 << 63
        self._buckets: defaultdict[int, int] = defaultdict(int)

    def add(self, ns: int) -> None:
        shift = (ns >> 6).bit_length()  # `bucket_of`, without the cost of a call
        if ns < self._shortest:
            self._shortest = ns
        if ns > self._longest:
            self._longest = ns
        self._buckets[(shift << 5) + (ns >> shift)] += 1
        self._total += ns
        self._squares += ns * ns

    def read(self) -> tuple[int, int, int, int, dict[int, int]]:
        """Total, sum of squares, min, max and buckets. The extremes mean nothing while empty."""
        return self._total, self._squares, self._shortest, self._longest, {**self._buckets}
