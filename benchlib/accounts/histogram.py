"""Running statistics of durations: what a `Distribution` is frozen from."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from operator import mul, sub

from benchlib.accounts.core import twin
from benchlib.model.buckets import bucket_bounds, bucket_of

Summary = tuple[int, int, int, int, dict[int, int]]
"""Total, sum of squares, min, max and buckets. The extremes mean nothing while it is empty."""

_BATCH = 512


@twin
class Histogram:
    """Summarises in batches, which the built-ins do at half the cost of one by one."""

    __slots__ = ("_batch", "_summary")

    def __init__(self) -> None:
        self._batch = array("q")
        self._summary: Summary = (0, 0, 1 << 63, 0, {})

    def add(self, ns: int) -> None:
        self._batch.append(ns)
        if len(self._batch) >= _BATCH:
            before, batch = self._summary, self._batch[:_BATCH]
            after, count = _including(before, batch), len(batch)
            if self._summary is before:  # Else another thread has done it meanwhile.
                self._summary = after
                del self._batch[:count]

    def add_all(self, starts: array[int], ends: array[int]) -> None:
        self._summary = _including(self._summary, map(sub, ends, starts))

    def sums(self) -> tuple[int, int]:
        """The count and the total."""
        summary, batch = self._summary, self._batch[:]
        return sum(summary[4].values()) + len(batch), summary[0] + sum(batch)

    def read(self) -> Summary:
        return _including(self._summary, self._batch[:])


def _including(summary: Summary, durations: Iterable[int]) -> Summary:
    total, squares, shortest, longest, buckets = summary
    ordered, buckets, at = sorted(durations), dict(buckets), 0
    while at < len(ordered):
        bucket = bucket_of(ordered[at])
        end = bisect_right(ordered, bucket_bounds(bucket)[1], at)
        buckets[bucket] = buckets.get(bucket, 0) + end - at
        at = end
    return (
        total + sum(ordered),
        squares + sum(map(mul, ordered, ordered)),
        min([shortest, *ordered[:1]]),
        max([longest, *ordered[-1:]]),
        buckets,
    )
