"""Tables that a report has only where they say something: variants, trends and processes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from benchlib.analysis.compare.spread import at_work_ns, device_ns, waiting_ns
from benchlib.analysis.trends import trends as find_trends
from benchlib.model import paths
from benchlib.model.account import Operation, Variant, pool
from benchlib.model.snapshot import Snapshot
from benchlib.render.imbalance import process_labels
from benchlib.render.rows import Cell, Table, TableRow, cells, number, time
from benchlib.render.text import visible
from benchlib.render.units import count

MATERIAL_SHARE = 0.05
VARIANTS_DIFFER = 1.5
"""The factor between the median times of two variants, from which they are shown."""
MOST_ROWS = 8

_BARS = "▁▂▃▄▅▆▇█"
_TREND_CELLS = 16


def variants(snapshot: Snapshot, most: int | None = MOST_ROWS) -> Table:
    floor = MATERIAL_SHARE * snapshot[paths.ROOT].device_total_ns
    operations = pool(op for account in snapshot.accounts for op in account.operations)
    rows: list[TableRow] = []
    for operation in sorted(operations, key=lambda op: -op.device_ns):
        medians = [variant.durations.median_ns or 0 for variant in operation.variants]
        if operation.device_ns >= floor and max(medians, default=0) > VARIANTS_DIFFER * min(
            medians or [0]
        ):
            rows += _variant_rows(operation, most)
    return Table.of("kernel, by variant", ("calls", "median", "device"), rows)


def _variant_rows(operation: Operation, most: int | None) -> Iterator[TableRow]:
    yield TableRow(visible(operation.name), {}, source=operation.source)
    for variant in operation.variants[:most]:
        figures = cells(
            calls=number(variant.count),
            median=time(variant.durations.median_ns),
            device=time(variant.device_ns),
        )
        label = visible(_variant_label(variant, operation.variants))
        yield TableRow(label, figures, 1, "remark", variant=variant)
    if rest := operation.variants[most:] if most else ():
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


def trends(snapshot: Snapshot) -> Table:
    """Costs per call that change, of what takes a material share of the run."""
    floor, rows = MATERIAL_SHARE * (snapshot.elapsed_ns or 0), []
    for trend in sorted(find_trends(snapshot), key=lambda trend: -trend.excess_ns):
        subject, account = trend.operation or trend.account, paths.label(trend.account.path)
        if sum(subject.series.totals_ns) >= floor:
            label = f"{subject.name} in {account}" if trend.operation else account
            figures = cells(
                trend=Cell(sparkline(trend.costs_ns)),
                early=time(trend.early_ns),
                late=time(trend.late_ns),
            )
            rows.append(TableRow(visible(label), figures, account=trend.account.path))
    return Table.of("cost per call", ("trend", "early", "late"), rows[:MOST_ROWS])


def sparkline(values: tuple[float, ...]) -> str:
    width = min(len(values), _TREND_CELLS)
    edges = [len(values) * at // width for at in range(width + 1)]
    middles = [sorted(values[a:b])[(b - a - 1) // 2] for a, b in pairwise(edges)]
    return "".join(_BARS[round(value / max(middles) * (len(_BARS) - 1))] for value in middles)


def processes(snapshot: Snapshot, most: int | None = MOST_ROWS) -> Table:
    """Those of a merged run, those longest at work first."""
    label = process_labels(snapshot)
    everyone = (
        sorted(snapshot.processes, key=lambda p: -at_work_ns(p)) if snapshot.processes[1:] else []
    )
    some_waited = any(map(waiting_ns, everyone))
    rows = (
        TableRow(
            label(p),
            cells(
                elapsed=time(p.elapsed_ns),
                at_work=time(at_work_ns(p) if some_waited else None),
                device=time(device_ns(p) or None),
            ),
        )
        for p in everyone[:most]
    )
    rest = f"And {count(len(everyone) - most, 'shorter one')}. " if most and everyone[most:] else ""
    return Table.of(
        "process",
        ("elapsed", "at work", "device"),
        rows,
        f"{rest}Other tables show sums over the processes.",
    )
