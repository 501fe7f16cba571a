"""Running statistics of durations: what a `Distribution` is frozen from."""

from __future__ import annotations

from array import array

from benchlib.accounts.core import twin
from benchlib.model.buckets import bucket_of


@twin
class Histogram:
    def __init__(self) -> None:
        self._buckets: dict[int, int] = {}
        self._total = self._squares = self._longest = 0
        self._shortest = 1 << 63

    def add(self, ns: int) -> None:
        self._buckets.setdefault(bucket := bucket_of(ns), 0)
        # No call in these lines, at which another thread or a signal's handler could add too.
        self._shortest = ns if ns < self._shortest else self._shortest
        self._longest = ns if ns > self._longest else self._longest
        self._buckets[bucket] += 1
        self._total += ns
        self._squares += ns * ns

    def add_all(self, starts: array[int], ends: array[int]) -> None:
        for start, end in zip(starts, ends, strict=True):
            self.add(end - start)

    def read(self) -> tuple[int, int, int, int, int, dict[int, int]]:
        """Count, total, sum of squares, min, max and the buckets in order."""
        *sums, buckets = (
            self._total,
            self._squares,
            self._shortest,
            self._longest,
            {**self._buckets},
        )
        filled = {bucket: count for bucket, count in sorted(buckets.items()) if count}
        return sum(filled.values()), *sums, filled  # type: ignore[return-value]
