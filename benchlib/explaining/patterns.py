"""How an access walks through memory, as far as the sample shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from random import Random
from typing import NamedTuple, TypeVar

from benchlib.explaining.sample import WARP, Item
from benchlib.explaining.trace import Trace
from benchlib.opencl_c.accesses import Access

SECTOR_BYTES, BANK_BYTES = 32, 4
"""The pieces in which a GPU moves global memory, and in which it spreads local memory."""
REGULAR = 0.6
"""The share of steps that must be equal to make a stride."""
STEPS, GROUPS = 6, 3

_T = TypeVar("_T")


class Pattern(NamedTuple):
    """A stride is in bytes, and None where the steps are irregular or there are none."""

    across: int | None
    """From a work item to its neighbour in the group."""
    by_axis: tuple[int | None, ...]
    along: int | None
    """From one run to the next, in one work item."""
    waste: float
    """How many times the least possible number of requests a GPU needs for it."""


def pattern_of(trace: Trace, access: Access, most_warps: int) -> Pattern:
    sample, size = trace.sample, trace.totals[access].size
    across, along, axes = list[int](), list[int](), [list[int]() for _ in sample.tile]
    requests = least = 0
    for warp in _where_it_runs(trace, access, sample.warps, most_warps):
        logs = [trace.addresses(access, item) for item in warp]
        for step in range(min(max(map(len, logs)), STEPS)):
            row = [log[step] if step < len(log) else None for log in logs]
            across += (b - a for a, b in pairwise(row) if a is not None and b is not None)
            addresses = [address for address in row if address is not None]
            requests += _requests(addresses, size, access.space)
            least += _requests(range(0, max(len(addresses) * size, 64), size), size, access.space)
        for item, log in some_of([pair for pair in zip(warp, logs, strict=True) if pair[1]], 3):
            along += (b - a for a, b in pairwise(log))
            for axis, steps in enumerate(axes):
                if other := sample.next_to(item, axis):
                    steps += (first - log[0] for first in trace.addresses(access, other)[:1])
    by_axis = tuple(map(_stride, axes))
    return Pattern(_stride(across), by_axis, _stride(along), requests / max(least, 1))


def reuse_of(trace: Trace, accesses: Sequence[Access]) -> float:
    """How many times a group touches each address, on average, through any of these."""
    touches = distinct = 0
    for group in _where_it_runs(trace, accesses[0], trace.sample.groups, GROUPS):
        seen = set[int]()
        for access in accesses:
            for item in group:
                seen.update(addresses := trace.addresses(access, item))
                touches += len(addresses)
        distinct += len(seen)
    return touches / distinct if distinct else 1


def some_of(things: Sequence[_T], most: int) -> list[_T]:
    """By chance, since even steps could fall in with a pattern of the kernel's."""
    return Random(0).sample(things, min(most, len(things)))


def _where_it_runs(
    trace: Trace, access: Access, sets: list[list[Item]], most: int
) -> list[list[Item]]:
    shuffled = some_of(sets, len(sets))
    running = (each for each in shuffled if any(trace.count(access, item) for item in each))
    return list(islice(running, most))


def _requests(addresses: Iterable[int], size: int, space: str) -> int:
    """The sectors that a warp needs, or the turns at its busiest bank."""
    unit = BANK_BYTES if space == "local" else SECTOR_BYTES
    pieces = {at for first in addresses for at in range(first // unit, -(-(first + size) // unit))}
    return len(pieces) if space != "local" else max(Counter(at % WARP for at in pieces).values())


def _stride(steps: list[int]) -> int | None:
    common = Counter(steps).most_common(1)
    return common[0][0] if common and common[0][1] >= REGULAR * len(steps) else None
