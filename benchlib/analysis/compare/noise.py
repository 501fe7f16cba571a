"""Telling a change in the code from a busy machine.

A busy machine only ever adds time, and seldom to every call. So the mean of unchanged code drifts
from run to run, by far more than its standard error, while its fastest calls stay put.
Calls of different sizes, as on the levels of a multigrid, each have their own fastest.
But a short run can be disturbed from start to end, which only other runs can show.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from statistics import geometric_mean
from typing import TypeVar

from benchlib.model.buckets import bucket_bounds
from benchlib.model.distribution import Distribution

Number = TypeVar("Number", int, float)

DRIFT = 0.05
"""How far even the fastest of many calls moves between runs."""
LUCK = 0.6
"""How much further a lone call moves. It is also the most that scattered calls can excuse."""
SLICE_NS = 10_000_000
"""What a scheduler can take from a lone call. Several calls are unlikely all to lose it."""
JITTER_NS = 3_000
"""What caches and wake-ups can add to every call."""
NEGLIGIBLE = 0.02
"""Calls that together take this share of the time do not speak for the rest."""
GAP = 2
GROUP = 5
"""Calls are of different sizes if this factor parts groups of this many, alike in both runs."""
GROSS = 3
GROSS_NS = 100_000_000
"""A total that moves by this factor and this much besides has changed, whatever its calls say."""
ON_DEVICE, ON_HOST = 1.55, 2.15
"""Standard deviations of the rank test: with five runs a side, 20 and 23 of their 25 pairs.

The host needs more, since each of many accounts is one more chance of a false alarm."""


def real_ratio(
    old: Distribution, new: Distribution, *, scale: float = 1, slack_ns: float = 0
) -> float:
    """New total over old, by the fastest calls; 1 if that is within the noise.

    Both have samples. `scale` corrects the new total for the number of runs and for calls that
    were not timed, and `slack_ns` is noise in the old total that the caller knows of.
    """
    cuts = _cuts(old, new)
    change = 0.0
    for was, now in zip(_split(old, cuts), _split(new, cuts), strict=True):
        ratio = _ratio(was, now, scale, slack_ns * was.count / old.count)
        change += (ratio - 1) * was.total_ns
    return 1 + change / old.total_ns if change else 1


def _ratio(old: Distribution, new: Distribution, scale: float, slack_ns: float) -> float:
    skipped = min(_negligible_share(old), _negligible_share(new))
    calls = min(old.count, new.count)
    before, after = _fast_total(old, skipped, calls), _fast_total(new, skipped, calls) * scale
    if not (before and _bulk_total(old)):
        return 1
    # One run may have had a lucky call and the other none, so the mean must go half the way.
    bulk = _bulk_total(new) * scale / _bulk_total(old)
    ratio = 1 + within(after / before - 1, 2 * (bulk - 1))
    # A change that luck could explain must also show in the slower calls.
    for share in () if _differ(1, ratio, DRIFT + LUCK, 0) else (0.25, 0.5, 0.75):
        quartile = _total_at(new, share) * scale / max(_total_at(old, share), 1)
        ratio = 1 + within(ratio - 1, quartile - 1)

    # Unequal work scatters both runs alike, while a disturbance scatters one, so use the run
    # with the smaller relative error.
    scatter = 3 * min(_relative_error(old), _relative_error(new))
    margin = DRIFT + min(LUCK / calls + scatter, LUCK)
    slack_ns += (SLICE_NS / calls**3 + JITTER_NS) * min(old.count, new.count * scale)
    return ratio if _differ(before, before * ratio, margin, slack_ns) else 1


def confirmed_by_runs(
    change_ns: int, old_ns: int, olds: Sequence[float], news: Sequence[float], *, on_host: bool
) -> int:
    """As much of a change in `old_ns` as the times of the single runs show too."""
    if not (olds and news) or len(olds) == len(news) == 1:
        return change_ns
    slow, fast = map(sorted, (news, olds) if change_ns > 0 else (olds, news))
    deviations, slack_ns = (ON_HOST, SLICE_NS) if on_host else (ON_DEVICE, 0)
    if not (
        _slower_by_rank_test(slow, fast, deviations) or _slower_input_by_input(slow, fast, slack_ns)
    ):
        return 0
    before, after = (geometric_mean(max(ns, 1) for ns in runs) for runs in (olds, news))
    return within(change_ns, round(old_ns * (after / before - 1)))


def _slower_by_rank_test(slow: Sequence[float], fast: Sequence[float], deviations: float) -> bool:
    """Mann and Whitney's test. With too few runs for it, every pair of runs must agree."""
    pairs = len(slow) * len(fast)
    deviation = math.sqrt(pairs * (len(slow) + len(fast) + 1) / 12)
    needed = min(pairs / 2 + deviations * deviation, pairs)
    return sum(bisect_left(fast, ns) for ns in slow) >= needed


def _slower_input_by_input(slow: Sequence[float], fast: Sequence[float], slack_ns: int) -> bool:
    """Whether each run is slower than its match, where runs differ so much that inputs must."""
    unlike = all(runs[-1] > GROSS * (runs[0] + slack_ns) for runs in (slow, fast))
    if not (unlike and len(slow) == len(fast)):
        return False
    return all(a > (1 + DRIFT) * b for a, b in zip(slow, fast, strict=True))


def lone_change(old_ns: int, new_ns: int, slack_ns: float = 0) -> int:
    """The change in a time that was measured once, or 0 if that is within the noise."""
    return new_ns - old_ns if _differ(old_ns, new_ns, DRIFT + LUCK, SLICE_NS + slack_ns) else 0


def sampling_error_ns(sampled_ns: int, elapsed_ns: int) -> float:
    """Three standard errors. The sampler takes a thousand samples a run, or one a millisecond."""
    return 3 * math.sqrt(sampled_ns * max(elapsed_ns / 1000, 1e6))


def gross_change(old_ns: int, new_ns: int) -> int:
    """The change in a total if no busy machine explains it, else 0."""
    return new_ns - old_ns if _differ(old_ns, new_ns, GROSS - 1, GROSS_NS) else 0


def within(change: Number, limit: Number) -> Number:
    """`change`, kept between zero and `limit`."""
    return sorted((0, change, limit))[1]


def _differ(old: float, new: float, margin: float, slack_ns: float) -> bool:
    return abs(new - old) > min(old, new) * margin + slack_ns


def _cuts(old: Distribution, new: Distribution) -> list[Fraction]:
    """The shares of calls after which both runs leap. A disturbance seldom strikes so alike."""
    least = Fraction(GROUP, min(old.count, new.count))
    cuts = [Fraction(0)]
    for share in sorted(_leaps(old) & _leaps(new)):
        if cuts[-1] + least <= share <= 1 - least:
            cuts.append(share)
    return cuts[1:]


def _leaps(calls: Distribution) -> set[Fraction]:
    leaps, below = set(), 0
    for (bucket, count), (following, _) in pairwise(calls.buckets):
        below += count
        if bucket_bounds(following)[1] >= GAP * bucket_bounds(bucket)[0]:
            leaps.add(Fraction(below, calls.count))
    return leaps


def _split(calls: Distribution, cuts: list[Fraction]) -> list[Distribution]:
    """The groups between the cuts, as exactly as the histogram knows them."""
    if not cuts:
        return [calls]
    groups, below = [Distribution()], 0
    for bucket, count in calls.buckets:
        ns = sum(bucket_bounds(bucket)) // 2
        groups[-1] += Distribution(count, count * ns, count * ns * ns, ns, ns, ((bucket, count),))
        below += count
        if Fraction(below, calls.count) in cuts:
            groups.append(Distribution())
    return groups


def _negligible_share(calls: Distribution) -> float:
    allowance = NEGLIGIBLE * (calls.total_ns - (calls.max_ns or 0))
    skipped = 0
    for bucket, count in calls.buckets:
        ns = max(bucket_bounds(bucket)[1], 1)
        skipped += min(count, int(allowance / ns))
        allowance -= count * ns
        if allowance < 0:
            break
    return skipped / calls.count


def _fast_total(calls: Distribution, skipped: float, fewest: int) -> int:
    """The total if every call were as fast as the fastest that is not skipped.

    Ten times the calls have ten times the chances, so there the tenth fastest counts.
    """
    rank = min(max(int(skipped * calls.count) + 1, calls.count // fewest), calls.count)
    return _total_at(calls, rank / calls.count)


def _total_at(calls: Distribution, share: float) -> int:
    return calls.count * (calls.quantile_ns(share) or 0)


def _bulk_total(calls: Distribution) -> float:
    """The total without the slowest call, which is often a cold first one."""
    if calls.count == 1:
        return calls.total_ns
    return (calls.total_ns - (calls.max_ns or 0)) * calls.count / (calls.count - 1)


def _relative_error(calls: Distribution) -> float:
    """The standard error of the mean, as a share of the mean, again without the slowest call."""
    slowest = calls.max_ns or 0
    rest = Distribution(calls.count - 1, calls.total_ns - slowest, calls.squares - slowest**2)
    if not rest.stddev_ns or not rest.mean_ns:
        return 0
    return rest.stddev_ns / rest.mean_ns / math.sqrt(rest.count)
