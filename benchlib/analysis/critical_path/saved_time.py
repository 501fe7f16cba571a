"""The time that a thread saves if some accounts' host work is faster."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise

from benchlib.model import paths
from benchlib.model.timeline import Block


class SavedTime:
    """A running sum of the time saved. `shares` has the part of each account's time that goes."""

    def __init__(self, blocks: list[Block], shares: Mapping[str, float]) -> None:
        switches = list(_account_switches(blocks))
        self._moments = [moment for moment, _ in switches]
        self._shares = [shares.get(account, 0) for _, account in switches]
        lengths = (later - earlier for earlier, later in pairwise(self._moments))
        self._sums = [0, *accumulate(a * b for a, b in zip(lengths, self._shares, strict=False))]

    def until(self, moment: int) -> float:
        """Summed from the start of the run."""
        at = max(bisect_right(self._moments, moment) - 1, 0)
        return self._sums[at] + (moment - self._moments[at]) * self._shares[at]


def _account_switches(blocks: list[Block]) -> Iterator[tuple[int, str]]:
    """Each moment at which a thread's current account changes, and to which."""
    yield 0, paths.ROOT
    open_blocks: list[Block] = []
    for block in (*blocks, None):
        while open_blocks and (block is None or open_blocks[-1].end_ns <= block.start_ns):
            ended = open_blocks.pop().end_ns
            while open_blocks and open_blocks[-1].end_ns <= ended:  # Tasks' blocks do not nest.
                open_blocks.pop()
            yield ended, open_blocks[-1].account if open_blocks else paths.ROOT
        if block is not None:
            open_blocks.append(block)
            yield block.start_ns, block.account
