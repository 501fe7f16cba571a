"""Statistics of many durations, in bounded space."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

import attrs

from benchlib.model.buckets import bucket_bounds, bucket_of


@attrs.frozen
class Distribution:
    """Durations, summarised. Adding two gives exactly the summary of both.

    The count, total, extremes, mean and deviation are exact. Quantiles come from the histogram
    and are within 1.6% of a true sample. With no samples, every statistic is None.
    """

    count: int = 0
    total_ns: int = 0
    squares: int = attrs.field(default=0, repr=False)
    """The sum of the squared durations, in ns²."""
    min_ns: int | None = None
    max_ns: int | None = None
    buckets: tuple[tuple[int, int], ...] = attrs.field(default=(), repr=False)
    """(bucket, count) pairs in rising order."""

    @classmethod
    def of(cls, durations_ns: Iterable[int]) -> Distribution:
        samples = list(durations_ns)
        return cls(
            len(samples),
            sum(samples),
            sum(ns * ns for ns in samples),
            min(samples, default=None),
            max(samples, default=None),
            tuple(sorted(Counter(map(bucket_of, samples)).items())),
        )

    @classmethod
    def sum(cls, parts: Iterable[Distribution]) -> Distribution:
        filled = [part for part in parts if part.count]
        if len(filled) < 2:
            return filled[0] if filled else cls()
        buckets: dict[int, int] = {}
        for part in filled:
            for bucket, count in part.buckets:
                buckets[bucket] = buckets.get(bucket, 0) + count
        return cls(
            sum(part.count for part in filled),
            sum(part.total_ns for part in filled),
            sum(part.squares for part in filled),
            min(part.min_ns or 0 for part in filled),
            max(part.max_ns or 0 for part in filled),
            tuple(sorted(buckets.items())),
        )

    def __add__(self, other: Distribution) -> Distribution:
        return Distribution.sum((self, other))

    @property
    def mean_ns(self) -> float | None:
        return self.total_ns / self.count if self.count else None

    @property
    def stddev_ns(self) -> float | None:
        """The sample standard deviation, which takes two samples."""
        if self.count < 2:
            return None
        spread = self.count * self.squares - self.total_ns**2
        return math.sqrt(max(spread, 0) / (self.count * (self.count - 1)))

    @property
    def median_ns(self) -> int | None:
        """Of an even number, halfway between the two in the middle."""
        if not self.count:
            return None
        ranks = (self.count + 1) // 2, self.count // 2 + 1
        return sum(self.quantile_ns(rank / self.count) or 0 for rank in ranks) // 2

    @property
    def p95_ns(self) -> int | None:
        return self.quantile_ns(0.95)

    def quantile_ns(self, share: float) -> int | None:
        """The smallest duration that `share` of the samples do not exceed."""
        if not 0 <= share <= 1:
            raise ValueError(f"a quantile lies between 0 and 1, not at {share!r}")
        if self.min_ns is None or self.max_ns is None:
            return None
        rank = math.ceil(round(share * self.count, 9))
        if rank <= 1:
            return self.min_ns
        if rank < self.count:
            for bucket, count in self.buckets:
                rank -= count
                if rank <= 0:
                    return min(max(sum(bucket_bounds(bucket)) // 2, self.min_ns), self.max_ns)
        return self.max_ns
