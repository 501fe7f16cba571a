"""Costs per call that change over a run."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from statistics import median, quantiles

import attrs

from benchlib.model import paths
from benchlib.model.account import Account, Operation
from benchlib.model.series import Series
from benchlib.model.snapshot import Snapshot

MIN_WINDOWS = 12
MIN_FACTOR = 1.5


@attrs.frozen
class Trend:
    """The wall time of an account's calls, or the device time of one of its operations."""

    account: Account
    operation: Operation | None
    costs_ns: tuple[float, ...]
    """Per call, in each window that has any."""
    early_ns: float
    late_ns: float
    excess_ns: int
    """What the run would have saved if every call had cost what the early ones did."""

    @property
    def factor(self) -> float:
        return self.late_ns / self.early_ns


def trends(snapshot: Snapshot) -> Iterator[Trend]:
    """The costs per call that change. A merged run has none, since its processes' clocks differ."""
    for account in snapshot.accounts if len(snapshot.processes) == 1 else ():
        for operation in (None, *account.operations):
            if trend := trend_of(account, operation, (operation or account).series):
                yield trend


def steps(snapshot: Snapshot) -> tuple[Operation, Series] | None:
    """Of a program without accounts: its steadiest command, and the time from each to the next."""
    operations = snapshot[paths.ROOT].operations
    if len(snapshot) > 1 or len(snapshot.processes) > 1 or not operations:
        return None
    beat = max(operations, key=lambda op: (sum(map(bool, op.series.counts)), -op.count))
    window_ns, counts = beat.series.window_ns, beat.series.counts
    # The loop fills only a part of its first window and of its last.
    used = [at for at, count in enumerate(counts) if count][:-1]
    gaps_ns = {at: (at - before) * window_ns for before, at in pairwise(used)}
    totals_ns = tuple(gaps_ns.get(at, 0) for at in range(len(counts)))
    counts = tuple(count if at in gaps_ns else 0 for at, count in enumerate(counts))
    return (beat, Series(window_ns, counts, totals_ns)) if len(gaps_ns) > 1 else None


def trend_of(account: Account, operation: Operation | None, series: Series) -> Trend | None:
    """The trend of a series, if it has one. It skips the first window, as first calls are slow."""
    if len(series.counts) - series.counts.count(0) <= MIN_WINDOWS:
        return None
    windows = [(n, ns) for n, ns in zip(series.counts, series.totals_ns, strict=True) if n][1:]
    costs = tuple(ns / count for count, ns in windows)
    quarter = max(len(costs) // 4, 4)
    first, last = costs[:quarter], costs[-quarter:]
    early, late = median(first), median(last)
    cheap, costly = (first, last) if early < late else (last, first)
    apart = quantiles(cheap)[-1] < quantiles(costly)[0]
    if not (apart and max(early, late) >= MIN_FACTOR * min(early, late) > 0):
        return None
    excess = sum(ns - count * early for count, ns in windows)
    return Trend(account, operation, costs, early, late, max(round(excess), 0))
