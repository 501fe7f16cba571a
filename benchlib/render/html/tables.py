"""The report's tables as JSON values, with what the page adds to their rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from benchlib.model.account import Account, Operation
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import duration
from benchlib.render import accounts, code, details
from benchlib.render.html.listing import listing
from benchlib.render.html.process_rows import processes_with_work
from benchlib.render.html.spans import sizes
from benchlib.render.processes import imbalance, mpi_lines
from benchlib.render.rows import MEANINGS, Table, TableRow
from benchlib.render.text import visible
from benchlib.render.tree import arrange


def tables(snapshot: Snapshot, source: bool) -> dict[str, Table]:
    """The tables that have figures, with all their rows, by the names that the script knows."""
    rows = accounts.account_rows(snapshot, arrange(snapshot))
    work = [r for r in rows if r.label == "(work)" and snapshot[r.account or ""].device_total_ns]
    wall, device = imbalance(snapshot)
    found = {
        "accounts": Table.of("account", accounts.TIMES + accounts.AMOUNTS, rows),
        "functions": code.calls(snapshot),
        "lines": code.lines(snapshot),
        "variants": details.variants(snapshot, most=None),
        "work": accounts.amounts(work),
        "processes": processes_with_work(snapshot),
        "mpi": mpi_lines(snapshot),
        "wallSpread": wall,
        "deviceSpread": device,
    }
    if source:
        found["source"] = listing(snapshot)
    return {name: table for name, table in found.items() if table.columns}


def encode(found: dict[str, Table], snapshot: Snapshot, source: bool) -> dict[str, Any]:
    operations = {(a.path, visible(op.name)): op for a in snapshot.accounts for op in a.operations}
    functions = defaultdict(list)
    for line in snapshot.lines:
        functions[line.file, line.line].append(visible(line.function))

    def encode_row(table: str, row: TableRow) -> dict[str, Any]:
        values: dict[str, Any] = {
            "label": row.label,
            "kind": row.kind,
            "depth": row.depth,
            "cells": row.cells,
            "account": row.account and visible(row.account),
            "at": row.source,
            "code": row.code if source else None,
            "notes": row.notes or None,
        }
        if table == "accounts" and row.kind == "branch":
            values["facts"] = list(_facts(snapshot[row.account or ""]))
        elif table == "accounts" and row.kind == "command":
            values["facts"] = list(_facts(operations[row.account or "", row.label]))
        elif variant := row.variant:
            values["variant"] = sizes(variant.global_size, variant.local_size), variant.program
        elif table in ("lines", "source") and row.source:
            values["functions"] = functions[row.source.file, row.source.line]
        return {key: value for key, value in values.items() if value is not None}

    return {
        name: {
            "title": table.title,
            "columns": [(column, MEANINGS.get(column)) for column in table.columns],
            "rows": [encode_row(name, row) for row in table.rows],
            "footer": table.footer,
        }
        for name, table in found.items()
    }


def _facts(subject: Account | Operation) -> Iterator[str]:
    """What the terminal has under --stats, and the page gives for the chosen row."""
    if isinstance(subject, Account):
        times, median, at_launch = subject.spans, "median call", {}
    else:
        times, median, at_launch = subject.durations, "median", accounts.launch_cells(subject)
    if times.count > 1:
        yield f"{median} {duration(times.median_ns)}, p95 {duration(times.p95_ns)}"
    yield from (f"{column} {cell.text}" for column, cell in at_launch.items())
