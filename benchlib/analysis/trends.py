"""Costs per call that grow over a run."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from statistics import median, quantiles

import attrs

from benchlib.model.history import History
from benchlib.model.process import Process
from benchlib.model.series import Series
from benchlib.model.snapshot import Snapshot

MIN_WINDOWS = 12
MIN_FACTOR = 1.5
MOST_KEPT = 8
"""Of each process of a merged run."""


@attrs.frozen
class Trend:
    history: History
    costs_ns: tuple[float, ...]
    """Per call, in each window that has any."""
    early_ns: float
    late_ns: float
    excess_ns: int
    """What the run would have saved if every call had cost what the early ones did."""
    process: Process | None = None
    """In a merged run, the one in which it grew the most."""

    @property
    def factor(self) -> float:
        return self.late_ns / self.early_ns


def trends(snapshot: Snapshot) -> list[Trend]:
    """The largest excess first. A loop's steps are left out where another trend explains them."""
    if len(snapshot.processes) > 1:
        return _of_several(snapshot.processes)
    found = list(filter(None, map(_trend_of, histories(snapshot))))
    loops = filter(None, map(_trend_of, steps(snapshot)))
    found += [loop for loop in loops if not _is_explained(loop, found)]
    return sorted(found, key=lambda trend: -trend.excess_ns)


def kept_by_merge(snapshot: Snapshot) -> tuple[History, ...]:
    """A sum over processes can hide a trend, or show one where they merely differ in speed."""
    return tuple(trend.history for trend in trends(snapshot)[:MOST_KEPT])


def _of_several(processes: tuple[Process, ...]) -> list[Trend]:
    found = [
        attrs.evolve(t, process=p) for p in processes for h in p.growing if (t := _trend_of(h))
    ]
    largest: dict[str, Trend] = {}
    for trend in sorted(found, key=lambda trend: -trend.excess_ns):
        largest.setdefault(trend.history.label, trend)
    return list(largest.values())


def histories(snapshot: Snapshot) -> Iterator[History]:
    for account in snapshot.accounts:
        yield History(account.path, None, account.series)
        yield from (History(account.path, op.name, op.series) for op in account.operations)


def steps(snapshot: Snapshot) -> list[History]:
    """For each loop of one process, the time from its steadiest command to the next."""
    beats = [(a.path, op) for a in snapshot.accounts for op in a.operations]
    beats.sort(key=lambda beat: (-sum(map(bool, beat[1].series.counts)), beat[1].count))
    found: list[History] = []
    for path, op in beats if len(snapshot.processes) == 1 else ():
        is_new = not any(_overlap(op.series, loop.series) for loop in found)
        if is_new and (gaps := _gaps(op.series)):
            found.append(History(path, op.name, gaps, of_steps=True))
    return found


def _gaps(series: Series) -> Series | None:
    window_ns, counts = series.window_ns, series.counts
    # The loop fills only a part of its first window and of its last.
    used = [at for at, count in enumerate(counts) if count][:-1]
    gaps_ns = {at: (at - before) * window_ns for before, at in pairwise(used)}
    totals_ns = tuple(gaps_ns.get(at, 0) for at in range(len(counts)))
    counts = tuple(count if at in gaps_ns else 0 for at, count in enumerate(counts))
    return Series(window_ns, counts, totals_ns) if len(gaps_ns) > 1 else None


def _overlap(*both: Series) -> bool:
    used = [[at * each.window_ns for at, n in enumerate(each.counts) if n] or [-1] for each in both]
    return max(times[0] for times in used) < min(times[-1] for times in used)


def _is_explained(loop: Trend, others: list[Trend]) -> bool:
    during = (t for t in others if _overlap(t.history.series, loop.history.series))
    return 2 * sum(trend.excess_ns for trend in during) >= loop.excess_ns


def _trend_of(history: History) -> Trend | None:
    """Its trend, if it grows. It skips the first window, as first calls are slow."""
    series = history.series
    if len(series.counts) - series.counts.count(0) <= MIN_WINDOWS:
        return None
    windows = [(n, ns) for n, ns in zip(series.counts, series.totals_ns, strict=True) if n][1:]
    costs = tuple(ns / count for count, ns in windows)
    quarter = max(len(costs) // 4, 4)
    first, last = costs[:quarter], costs[-quarter:]
    early, late = median(first), median(last)
    if not (late >= MIN_FACTOR * early > 0 and quantiles(first)[-1] < quantiles(last)[0]):
        return None
    excess = sum(ns - count * early for count, ns in windows)
    return Trend(history, costs, early, late, max(round(excess), 0))
