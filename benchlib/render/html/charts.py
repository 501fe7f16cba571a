"""The figures behind the histograms, the series and the roofline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from benchlib.analysis import limits
from benchlib.analysis.advisor.words import command
from benchlib.analysis.trends import Trend, trends
from benchlib.model import paths
from benchlib.model.account import Operation
from benchlib.model.buckets import bucket_bounds, bucket_of
from benchlib.model.distribution import Distribution
from benchlib.model.history import History
from benchlib.model.series import Series
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count, duration, scaled
from benchlib.render import family, layout
from benchlib.render.details import trend_label
from benchlib.render.family import Placed
from benchlib.render.rows import Table
from benchlib.render.text import visible

BINS = 40
MOST_EMPTY_WINDOWS = 64
"""Before the start of the latest process."""
COSTLY_SHARE = 0.05
"""Of all kernels' time."""


def histograms(operations: Iterable[Operation]) -> list[dict[str, Any]]:
    return [
        {
            "name": visible(operation.name),
            "summary": f"{duration(times.total_ns)} in {count(times.count, 'command')}",
            "usual": f"median {duration(times.median_ns)} · p95 {duration(times.p95_ns)}",
            "bins": list(_bins(times)),
            "ends": (times.min_ns, times.max_ns),
        }
        for operation in sorted(operations, key=lambda op: -op.device_ns)
        if (times := operation.durations).count
    ]


def next_steps(snapshot: Snapshot, operations: Iterable[Operation]) -> list[tuple[str, ...]]:
    """Each costly kernel, with the commands that explain it and tune it."""
    kernels = [op for op in operations if op.kind == "kernel" and op.device_ns]
    least_ns = COSTLY_SHARE * sum(op.device_ns for op in kernels)
    return [
        (visible(op.name), *(visible(command(v, op.name, snapshot)) for v in ("explain", "tune")))
        for op in kernels
        if op.device_ns >= least_ns
    ]


def _bins(durations: Distribution) -> Iterator[tuple[int, int, int]]:
    """(from, to, count) in steps of equal ratio, taking each bucket to be evenly filled.

    The buckets themselves double in width now and then, and would show as false peaks.
    """
    first, end = durations.min_ns or 0, (durations.max_ns or 0) + 1
    buckets = [(*bucket_bounds(bucket), number) for bucket, number in durations.buckets]
    buckets = [(max(low, first), min(high + 1, end), number) for low, high, number in buckets]

    def below(ns: float) -> int:
        return round(sum(n * min((ns - a) / (b - a), 1) for a, b, n in buckets if a < ns))

    steps = min(bucket_of(end - 1) - bucket_of(first) + 1, BINS)
    edges = [(first + 1) * ((end + 1) / (first + 1)) ** (i / steps) - 1 for i in range(steps + 1)]
    for (left, before), (right, after) in pairwise((edge, below(edge)) for edge in edges):
        yield round(left), round(right), after - before


def series(snapshot: Snapshot) -> dict[str, Any] | None:
    """The strips of time per window, those that grow first. Their windows have one width."""
    if not (histories := layout.histories(snapshot)):
        return None
    placed = [each for axis in family.axes(snapshot) for each in axis]
    if is_apart := len(placed) < len(snapshot.processes):
        placed = [Placed(snapshot, "", 0)]
    window_ns = max(history.series.window_ns for history in histories)
    while max(each.start_ns for each in placed) > MOST_EMPTY_WINDOWS * window_ns:
        window_ns *= 2
    growing = {trend.history: trend for trend in trends(snapshot)}
    strips = []
    for history in histories[: layout.MAX_HISTORIES]:
        trend = growing.get(history)
        parts = _parts(history, trend, placed)
        whole = Series.sum(part.widened(window_ns).delayed(start_ns) for part, start_ns in parts)
        strips.append(_strip(snapshot, history, trend, whole))
    left_out = len(histories) - len(strips)
    return {"windowNs": window_ns, "strips": strips, "leftOut": left_out, "apart": is_apart}


def _parts(history: History, trend: Trend | None, placed: list[Placed]) -> list[tuple[Series, int]]:
    """The series of each process that has a part in this cost, and when that process started."""
    starts_ns = {each.snapshot.processes[0].id: each.start_ns for each in placed}
    if trend and trend.process:
        return [(history.series, starts_ns.get(trend.process.id, 0))]
    if not placed[1:]:
        return [(history.series, 0)]
    found = []
    for member, _, start_ns in placed:
        if history.account in member:
            account = member[history.account]
            named = [op.series for op in account.operations if op.name == history.operation]
            own = account.series if history.operation is None else Series.sum(named)
            found.append((own, start_ns))
    return found


def _strip(
    snapshot: Snapshot, history: History, trend: Trend | None, series: Series
) -> dict[str, Any]:
    name = history.operation
    return {
        "label": trend_label(snapshot, trend) if trend else visible(history.label),
        "account": visible(history.account),
        "name": None if name is None or history.of_steps else visible(name),
        "windows": list(zip(series.counts, series.totals_ns, strict=True)),
        "growth": trend and (trend.early_ns, trend.late_ns),
    }


def roofline(snapshot: Snapshot, work: Table | None) -> dict[str, Any] | None:
    """A point for each account of the table that declared both operations and bytes."""
    if not (work and (device := limits.sole_device(snapshot))):
        return None
    if not (peaks := device.peaks):
        return {"points": []}
    points = [
        {
            "label": visible(paths.label(account.path)),
            "row": index,
            "intensity": account.flops / account.nbytes,
            "rate": account.flops * 1e9 / account.device_total_ns,
        }
        for index, account in enumerate(snapshot[row.account or ""] for row in work.rows)
        if account.flops and account.nbytes and "of limit" in work.rows[index].cells
    ]
    words = f"Roofs: memory {scaled(peaks.memory_bytes, 'B/s')}"
    words += f", single {scaled(peaks.single_flops, 'FLOP/s')}"
    words += f", double {scaled(peaks.double_flops, 'FLOP/s')}" if peaks.double_flops else ""
    rates = list(filter(None, (peaks.single_flops, peaks.double_flops)))
    return {"points": points, "bandwidth": peaks.memory_bytes, "peaks": rates, "words": words}
