"""The local sizes that a launch could have, and which of them to try next."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import product
from math import log2, prod
from typing import NamedTuple

from benchlib.tuning.launch import Choice, Size

USUAL_GROUP = 256


class Limits(NamedTuple):
    """What the device and the kernel allow."""

    sides: Size
    items: int
    has_required_size: bool
    uses_local_memory: bool
    may_use_groups: bool
    """It has local memory, its source names work groups, or there is no source to look at."""
    by_size: tuple[str, ...] = ()
    """The functions that it calls whose answers change if the global size is padded."""


def divides(local: Size | None, whole: Size) -> bool:
    """Whether a launch of this global size can have that local size."""
    return not local or (len(local) == len(whole) and not any(map(int.__mod__, whole, local)))


def dividing(original: Choice, common: Size, limits: Limits) -> list[Size]:
    """The other local sizes that divide `common`, and so all the global sizes of its line."""
    sides = [
        [side for side in range(1, longest + 1) if whole % side == 0]
        for whole, longest in zip(common, _longest(original, limits), strict=False)
    ]
    return [size for size in _groups(sides, limits) if size != original.local_size]


def needing_padding(original: Choice, common: Size, limits: Limits) -> list[Size]:
    """The local sizes of powers of two that do not divide it, and would add few work items."""
    sides = [
        [1 << n for n in range(longest.bit_length()) if items % (1 << n) <= items // 8]
        for items, longest in zip(original.global_size, _longest(original, limits), strict=False)
    ]
    return [size for size in _groups(sides, limits) if not divides(size, common)]


def _longest(original: Choice, limits: Limits) -> Size:
    """The longest side for each axis. Larger groups than the program's may overrun local memory."""
    if limits.has_required_size:
        return (0, 0, 0)
    if limits.uses_local_memory:
        return original.local_size or (0, 0, 0)
    return limits.sides


def _groups(sides: list[list[int]], limits: Limits) -> Iterable[Size]:
    return (size for size in product(*sides) if prod(size) <= limits.items)


def likeliest(untried: Collection[Size], tried: Collection[Size], best: Size | None) -> Size:
    """The size to try next: in turns, one of a usual volume in a shape unlike any so far, which
    finds the right region, and the nearest to the best so far, which finds the best in it."""
    if best is not None and len(tried) > 2 * len(best) and len(tried) % 3:
        return min(untried, key=lambda size: (distance(size, best), -size[0]))

    def promise(size: Size) -> tuple[float, int]:
        novelty = min((distance(size, other) for other in tried), default=0)
        return novelty - 1.5 * abs(log2(prod(size) / USUAL_GROUP)), size[0]

    return max(untried, key=promise)


def safest_first(untried: Collection[Size], original: Size) -> Size:
    """The first to try on a kernel that may index by its groups, since it overruns least."""
    return min(untried, key=lambda size: (prod(size) < prod(original), distance(size, original)))


def distance(a: Size, b: Size) -> float:
    return sum(abs(log2(x / y)) for x, y in zip(a, b, strict=True))
