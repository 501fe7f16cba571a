"""Tables that a report has only where they say something: work sizes, variants and trends."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import attrs

from benchlib.analysis.advisor.case import MATERIAL_NS, MATERIAL_SHARE
from benchlib.analysis.advisor.words import sizes
from benchlib.analysis.compare.labels import labels
from benchlib.analysis.operations import operations
from benchlib.analysis.trends import Trend
from benchlib.analysis.trends import trends as find_trends
from benchlib.model import paths
from benchlib.model.account import Operation, Variant, pool_variants
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count
from benchlib.render.rows import Cell, Table, TableRow, cells, number, time
from benchlib.render.text import visible

STEEP_FACTOR = 3
FAR_APART, APART = 1.5, 1.1
"""Factors between the median times of two variants. The second counts only beyond their noise."""

_BARS = "▁▂▃▄▅▆▇█"
_TREND_CELLS = 16


def with_sizes(snapshot: Snapshot, rows: list[TableRow]) -> list[TableRow]:
    """The rows of the account tree, in which the costliest kernel has its work sizes."""
    kernels = [(a.path, op) for a in snapshot.accounts for op in a.operations if op.variants]
    if not kernels:
        return rows
    path, kernel = max(kernels, key=lambda each: each[1].device_ns)
    costliest, *others = pool_variants(
        attrs.evolve(v, program=None, options=None) for v in kernel.variants
    )
    if not costliest.global_size:
        return rows
    local = sizes(costliest.local_size) if costliest.local_size else "None"
    note = (
        f"{'mostly ' * bool(others)}global size {sizes(costliest.global_size)}, local size {local}"
    )
    its_row = "command", path, visible(kernel.name)
    return [
        attrs.evolve(row, notes=(note,)) if (row.kind, row.account, row.label) == its_row else row
        for row in rows
    ]


def variants(snapshot: Snapshot, most: int | None) -> Table:
    """The table of kernels' variants. With `most`, only those that repeat and differ visibly."""
    floor = MATERIAL_SHARE * snapshot[paths.ROOT].device_total_ns
    rows: list[TableRow] = []
    for operation in sorted(operations(snapshot), key=lambda op: -op.device_ns):
        everyone = shown = operation.variants
        if most:
            everyone = pool_variants(attrs.evolve(v, program=None) for v in everyone)
            shown = tuple(v for v in everyone if v.count > 1)[: max(most - len(rows), 0)]
        if shown[1:] and (not most or (operation.device_ns >= floor and _differ(shown))):
            rows += _variant_rows(operation, shown, everyone)
    return Table.of("kernel, by variant", ("calls", "median", "device"), rows)


def _differ(variants: tuple[Variant, ...]) -> bool:
    fast, *_, slow = sorted((v.durations for v in variants), key=lambda d: d.median_ns or 0)
    is_noisy = (fast.quantile_ns(0.75) or 0) >= (slow.quantile_ns(0.25) or 0)
    return (slow.median_ns or 0) > (FAR_APART if is_noisy else APART) * (fast.median_ns or 0)


def _variant_rows(
    operation: Operation, shown: tuple[Variant, ...], everyone: tuple[Variant, ...]
) -> Iterator[TableRow]:
    yield TableRow(visible(operation.name), {}, source=operation.source)
    for variant in shown:
        figures = cells(
            calls=number(variant.count),
            median=time(variant.durations.median_ns),
            device=time(variant.device_ns),
        )
        label = visible(_variant_label(variant, everyone))
        yield TableRow(label, figures, 1, "remark", variant=variant)
    if rest := [variant for variant in everyone if variant not in shown]:
        figures = cells(
            calls=number(sum(v.count for v in rest)), device=time(sum(v.device_ns for v in rest))
        )
        yield TableRow(count(len(rest), "more variant"), figures, 1, "remark")


def _variant_label(variant: Variant, everyone: tuple[Variant, ...]) -> str:
    """Only what tells it from the others."""
    if variant.global_size is None and variant.program is None:
        return paths.OTHER
    parts = []
    if len({v.options for v in everyone}) > 1:
        parts.append(variant.options or "no options")
    sources = sorted({v.program or "" for v in everyone if v.options == variant.options})
    if len(sources) > 1:
        parts.append(f"source {(variant.program or '?')[:6]}")
    for name, size in (("global", "global_size"), ("local", "local_size")):
        if len({getattr(v, size) for v in everyone}) > 1:
            parts.append(f"{name} {'×'.join(map(str, getattr(variant, size) or ['auto']))}")
    return ", ".join(parts)


def trends(snapshot: Snapshot, most: int) -> Table:
    """Costs per call that grow: by a material share of the run, or steeply, as they will matter."""
    rows = []
    for trend in find_trends(snapshot):
        floor_ns = MATERIAL_SHARE * (snapshot.elapsed_ns or 0)
        if trend.factor >= STEEP_FACTOR:
            floor_ns = min(floor_ns, max(floor_ns / 10, MATERIAL_NS))
        if trend.excess_ns >= floor_ns:
            figures = cells(
                trend=Cell(sparkline(trend.costs_ns)),
                early=time(trend.early_ns),
                late=time(trend.late_ns),
            )
            rows.append(TableRow(trend_label(snapshot, trend), figures))
    return Table.of("cost per call", ("trend", "early", "late"), rows[:most])


def trend_label(snapshot: Snapshot, trend: Trend) -> str:
    whose = f" ({labels(snapshot)[trend.process.id]})" if trend.process else ""
    return visible(trend.history.label + whose)


def sparkline(values: tuple[float, ...]) -> str:
    width = min(len(values), _TREND_CELLS)
    edges = [len(values) * at // width for at in range(width + 1)]
    middles = [sorted(values[a:b])[(b - a - 1) // 2] for a, b in pairwise(edges)]
    return "".join(_BARS[round(value / max(middles) * (len(_BARS) - 1))] for value in middles)
