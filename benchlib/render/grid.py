"""The account tree as rows of cells, for the tables of the report and the notebook."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from benchlib.analysis.spread import Spread, spreads
from benchlib.model import paths
from benchlib.model.account import Account, Operation
from benchlib.model.coverage import Coverage
from benchlib.model.snapshot import Snapshot
from benchlib.render.text import visible
from benchlib.render.tree import arrange
from benchlib.render.units import UNKNOWN, duration, scaled, share

COLUMNS = {
    "calls": "Entries into an account, or commands enqueued",
    "wall": "Wall time of the account and those under it",
    "self": "Wall time during which it was the current account",
    "waiting": "The part of self spent blocked on a device",
    "building": "The part of self spent building programs",
    "cpu": "The thread's CPU time",
    "min": "The least wall time of any process",
    "mean": "The mean wall time of the processes",
    "max": "The most wall time of any process",
    "slowest": "The process with the most wall time",
    "imbalance": "How far the slowest process lies above the mean",
    "device": "Device time of the commands enqueued in the account and those under it",
    "bytes": "Bytes moved, or for an account those declared with add_work",
    "rate": "Bytes moved in a second of device time",
    "work": "Operations declared with add_work",
    "allocated": "Device memory allocated",
}


class Cell(NamedTuple):
    text: str
    value: float | None
    """What it sorts by."""


@attrs.frozen
class Row:
    """An account, or one of its operations."""

    account: Account
    operation: Operation | None
    depth: int
    cells: dict[str, Cell]
    """By column, without those in which it has nothing to say."""

    @property
    def label(self) -> str:
        return visible(self.operation.name if self.operation else paths.label(self.account.name))


def grid(snapshot: Snapshot) -> tuple[list[str], list[Row]]:
    """The columns that this run fills, and its rows: depth first, the costliest first."""
    rows = list(_rows(snapshot))
    filled = {column for row in rows for column in row.cells}
    return [column for column in COLUMNS if column in filled], rows


def _rows(snapshot: Snapshot) -> Iterator[Row]:
    # The root's row stands for what no other account took, but its spread is the whole run's.
    spread = {one.account: one for one in spreads(snapshot) if one.account != paths.ROOT}
    nodes, _ = arrange(snapshot, "time", None, 0)
    for node in nodes:
        account, depth = node.account, node.account.path.count("/")
        if account.path == paths.ROOT and not (account.self_ns or node.operations):
            continue
        cells = _account_cells(account, spread.get(account.path))
        yield Row(account, None, depth, cells | _device(account.device_total_ns, node.coverage))
        for operation in node.operations:
            yield Row(account, operation, depth + 1, _operation_cells(operation))


def _account_cells(account: Account, spread: Spread | None) -> dict[str, Cell]:
    times = {
        "wall": account.total_ns,
        "self": account.self_ns,
        "waiting": account.wait_ns,
        "building": account.build_ns,
        "cpu": account.cpu_ns,
    }
    cells = {column: Cell(duration(ns), ns) for column, ns in times.items() if ns}
    if account.calls:
        cells["calls"] = Cell(f"{account.calls:,}", account.calls)
    if account.flops:
        cells["work"] = Cell(scaled(account.flops, "FLOP"), account.flops)
    if account.nbytes:
        cells["bytes"] = Cell(scaled(account.nbytes, "B"), account.nbytes)
    if account.allocated_bytes:
        cells["allocated"] = Cell(scaled(account.allocated_bytes, "B"), account.allocated_bytes)
    if spread:
        extremes = {"min": spread.min_ns, "mean": spread.mean_ns, "max": spread.max_ns}
        cells |= {column: Cell(duration(ns), ns) for column, ns in extremes.items()}
        rank, pid = spread.slowest.rank, spread.slowest.pid
        if rank is not None or pid is not None:
            cells["slowest"] = (
                Cell(f"pid {pid}", pid) if rank is None else Cell(f"rank {rank}", rank)
            )
        cells["imbalance"] = Cell(share(spread.imbalance, 1), spread.imbalance)
    return cells


def _operation_cells(operation: Operation) -> dict[str, Cell]:
    cells = {"calls": Cell(f"{operation.count:,}", operation.count)}
    if operation.nbytes:
        cells["bytes"] = Cell(scaled(operation.nbytes, "B"), operation.nbytes)
    if rate := operation.bytes_per_second:
        cells["rate"] = Cell(scaled(rate, "B/s"), rate)
    return cells | _device(operation.device_ns, operation.coverage)


def _device(ns: int, coverage: Coverage) -> dict[str, Cell]:
    if not coverage.timed:
        return {"device": Cell(UNKNOWN, None)} if coverage.missing else {}
    return {"device": Cell(("≥" if coverage.missing else "") + duration(ns), ns)}
