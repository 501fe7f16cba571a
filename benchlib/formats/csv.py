"""A row for each account, and for each kernel and transfer under it, safe in a spreadsheet."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from benchlib.model import paths
from benchlib.model.account import Operation
from benchlib.model.calls import Call, Line
from benchlib.model.names import Names
from benchlib.model.snapshot import Snapshot
from benchlib.render.report import check_view
from benchlib.render.text import visible
from benchlib.render.tree import arrange

_COLUMNS = (
    *("account", "kind", "name", "calls", "errors"),
    *("total_ns", "self_ns", "host_ns", "wait_ns", "build_ns", "cpu_ns", "waits", "builds"),
    *("commands", "untimed", "failed", "pending", "sync", "device_ns", "device_total_ns"),
    *("delay_ns", "warmup_ns", "nbytes", "bytes_per_second", "flops", "allocated_bytes"),
    *("min_ns", "mean_ns", "median_ns", "p95_ns", "max_ns", "stddev_ns", "source", "mpi_ns"),
)
_FIGURES = ("host_ns", "wait_ns", "build_ns", "device_ns", "commands", "nbytes")
_PARTS = ("asleep_ns", "gc_ns", "import_ns", "idle_ns", "mpi_ns")

# Where the list separator is a semicolon, a spreadsheet starts a cell after each, quoted or not.
_FORMULA = re.compile(r'(^|;)(?=[ "]*[-=+@\uff1d\uff0b\uff0d\uff20])')


def dumps(snapshot: Snapshot, view: str = "tree") -> str:
    """A view as CSV, with times in ns. A figure that is unknown or does not apply is empty."""
    check_view(view)
    columns, rows = {
        "tree": (_COLUMNS, _rows(snapshot)),
        "calls": (("path", "account", "file", "line", *_FIGURES, *_PARTS), _calls(snapshot)),
        "lines": (
            ("file", "line", "function", *_FIGURES, "text", *_PARTS),
            map(_line, snapshot.lines),
        ),
    }[view]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({column: _without_formula(value) for column, value in row.items()})
    return text.getvalue()


def _rows(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    nodes = arrange(snapshot)
    below = {node.account.path: node.coverage for node in nodes} | {paths.ROOT: snapshot.coverage}
    for account, row in zip(snapshot.accounts, snapshot.rows(), strict=True):
        label = paths.label(account.path)
        sums = {"device_ns": account.coverage, "device_total_ns": below[account.path]}
        row |= {name: None for name, known in sums.items() if known.missing and not known.timed}
        yield row | {"account": label, "kind": "account"}
        yield from ({"account": label} | _figures(op) for op in account.operations)


def _figures(operation: Operation) -> dict[str, Any]:
    timed = operation.coverage.timed
    return {
        "calls": operation.count,
        "commands": operation.coverage.commands,
        "source": operation.source and str(operation.source),
        **_pick(operation, "kind", "name", "nbytes", "bytes_per_second"),
        **_pick(operation.coverage, "untimed", "failed", "pending", "sync"),
        **(_pick(operation, "device_ns", "delay_ns", "warmup_ns") if timed else {}),
        **_pick(operation.durations, "min_ns", "mean_ns", "max_ns"),
        **_pick(operation.durations, "median_ns", "p95_ns", "stddev_ns"),
    }


def _calls(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    names = Names(snapshot)
    for call in snapshot.calls:
        path = " > ".join(names.path(call))
        yield {"path": path, "account": paths.label(call.account), **_of_code(call)}


def _line(line: Line) -> dict[str, Any]:
    return _pick(line, "function", "text") | _of_code(line)


def _of_code(figures: Call | Line) -> dict[str, Any]:
    untimed = figures.commands and not any(op.timed for op in figures.operations)
    row = _pick(figures, "file", "line", *_FIGURES, "mpi_ns")
    row |= {} if figures.host_ns is None else _pick(figures, *_PARTS)
    return row | ({"device_ns": None} if untimed else {})


def _pick(value: object, *names: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


def _without_formula(value: object) -> object:
    """An apostrophe before what looks like a formula makes a spreadsheet take it as text."""
    return _FORMULA.sub(r"\1'", visible(value)) if isinstance(value, str) else value
