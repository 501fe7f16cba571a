"""The costliest commands, functions and lines: as much as a report has room for on one screen."""

from __future__ import annotations

import attrs

from benchlib.model import paths
from benchlib.model.account import pool
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count
from benchlib.render import accounts, code
from benchlib.render.rows import Table, TableRow, cells, device_time, number
from benchlib.render.text import visible

SMALLEST_PERCENT = 1
"""Of the lines, and of the columns beside them."""
FUNCTION_PERCENT = 5
ENOUGH_SHARE = 0.8
MOST_COMMANDS, POOLED_SHARE = 12, 0.1

_WALL = ("host", "asleep", "waiting", "MPI", "building")


def commands(
    snapshot: Snapshot, rows: list[TableRow], most: int | None, footer: str | None
) -> Table:
    """The table of the commands that are in no account, made of their `rows`."""
    root = snapshot[paths.ROOT]
    hidden = rows[_room(rows, most, root.device_ns) :] if most else []
    shown = [attrs.evolve(row, depth=0) for row in rows[: len(rows) - len(hidden)]]
    if names := {row.label for row in hidden}:
        rest = [op for op in root.operations if visible(op.name) in names]
        (op,) = pool(attrs.evolve(op, name="", kind="other") for op in rest)
        device = device_time(op.device_ns, op.coverage, root.device_total_ns)
        label = f"{count(len(hidden), 'other')} (--view calls)"
        shown.append(TableRow(label, cells(calls=number(op.count), device=device)))
    title = "(unbilled) by command" if len(snapshot) > 1 else "command"
    footer = " ".join(filter(None, [footer, accounts.about_rates(shown)]))
    return Table.of(title, ("calls", "device", "bytes", "rate", "of limit"), shown, footer)


def _room(rows: list[TableRow], most: int, device_ns: int) -> int:
    """How many to show. They pass `most` rather than pool much of the device's time in one row."""
    times = [row.cells["device"].value or 0 if "device" in row.cells else 0 for row in rows]
    room = most - 1
    while room < MOST_COMMANDS and sum(times[room:]) > POOLED_SHARE * device_ns:
        room += 1
    return room if len(rows) > room + 1 else len(rows)


def functions(
    snapshot: Snapshot, sort: str, depth: int | None, threshold: float, most: int | None
) -> Table:
    """The table of the functions that ran in no account."""
    account, least = paths.ROOT if len(snapshot) > 1 else None, threshold or FUNCTION_PERCENT
    table = code.calls(snapshot, account=account, sort=sort, depth=depth, threshold=least)
    rows = [row for row in table.rows if row.kind == "branch" and row.label != code.OUTSIDE]
    if most:
        rows = _costliest(_without_chains(rows), most)
    if most and account is None and not rows[1:]:
        rows = []  # It would only repeat the run's totals.
    return _narrowed(snapshot, attrs.evolve(table, rows=rows, footer=None))


def explain_the_run(lines: Table, snapshot: Snapshot) -> bool:
    """Whether these lines hold so much of the time that a table of functions would add nothing."""
    rows = (row for row in lines.rows if row.kind == "branch")
    times = (cell for row in rows for name, cell in row.cells.items() if name in _WALL)
    return sum(cell.value or 0 for cell in times) >= ENOUGH_SHARE * (snapshot.billed_ns or 0)


def _cost_ns(row: TableRow) -> float:
    """A row's time on the host or, if that is more, on the device. Sleep costs nothing."""
    times = {column: cell.value or 0 for column, cell in row.cells.items()}
    return max(times.pop("device", 0), sum(times.values()) - times.get("asleep", 0))


def _without_chains(rows: list[TableRow]) -> list[TableRow]:
    """The rows, without the functions that do next to nothing but call another."""
    kept: list[TableRow] = []
    skipped: list[int] = []
    for row, below in zip(rows, [*rows[1:], None], strict=False):
        skipped = [depth for depth in skipped if depth < row.depth]
        if below and below.depth > row.depth and _cost_ns(below) >= 0.95 * _cost_ns(row):
            skipped.append(row.depth)
        else:
            kept.append(attrs.evolve(row, depth=row.depth - len(skipped)))
    return kept


def _costliest(rows: list[TableRow], most: int) -> list[TableRow]:
    ranked = sorted(range(len(rows)), key=lambda at: -_cost_ns(rows[at]))
    return [rows[at] for at in sorted(ranked[:most])]


def lines(snapshot: Snapshot, threshold: float, most: int) -> Table:
    table = code.lines(snapshot, threshold=threshold or SMALLEST_PERCENT, most=most)
    return _narrowed(snapshot, table)


def _narrowed(snapshot: Snapshot, table: Table) -> Table:
    """Only the times that matter in some row, which leaves room for the names."""
    floor_ns = SMALLEST_PERCENT / 100 * (snapshot.billed_ns or 0)
    material = {
        column
        for row in table.rows
        for column, cell in row.cells.items()
        if column != "commands" and (cell.value is None or cell.value >= floor_ns)
    }
    return attrs.evolve(table, columns=tuple(c for c in table.columns if c in material))
