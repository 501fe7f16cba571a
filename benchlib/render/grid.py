"""The account tree as rows of cells, for the tables of the report and the notebook."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from benchlib.analysis.spread import Spread, spreads
from benchlib.model import paths
from benchlib.model.account import Account, Operation
from benchlib.model.coverage import Coverage
from benchlib.model.snapshot import Snapshot
from benchlib.render.text import visible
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
    "bytes": "Bytes moved",
    "rate": "Bytes moved in a second of device time",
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
    below = subtree_coverage(snapshot)
    spread = {one.account: one for one in spreads(snapshot)}
    children = defaultdict(list)
    for account in sorted(snapshot.accounts[1:], key=_cost, reverse=True):
        children[paths.parent(account.path)].append(account)

    # The root comes last and stands for what no other account took, not for its subtree.
    root = snapshot[paths.ROOT]
    unbilled = attrs.evolve(root, total_ns=root.self_ns, device_total_ns=root.device_ns)
    below[paths.ROOT] = root.coverage
    spread.pop(paths.ROOT, None)
    ahead = [unbilled] if root.self_ns or root.operations else []
    ahead += reversed(children.pop(paths.ROOT, []))
    while ahead:
        account = ahead.pop()
        depth = account.path.count("/")
        cells = _account_cells(account, spread.get(account.path))
        yield Row(
            account, None, depth, cells | _device(account.device_total_ns, below[account.path])
        )
        for operation in sorted(account.operations, key=lambda op: -op.device_ns):
            yield Row(account, operation, depth + 1, _operation_cells(operation))
        ahead += reversed(children[account.path])


def _cost(account: Account) -> tuple[int, int]:
    return account.total_ns or 0, account.device_total_ns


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
    if unknown(coverage):
        return {"device": Cell(UNKNOWN, None)}
    if not coverage.timed:
        return {}
    return {"device": Cell(("≥" if coverage.missing else "") + duration(ns), ns)}


def unknown(coverage: Coverage) -> bool:
    """Whether there were commands to time, and none was."""
    return bool(coverage.missing and not coverage.timed)


def subtree_coverage(snapshot: Snapshot) -> dict[str, Coverage]:
    """How complete each account's `device_total_ns` is."""
    below = {account.path: account.coverage for account in snapshot.accounts}
    for account in reversed(snapshot.accounts[1:]):
        below[paths.parent(account.path)] += below[account.path]
    return below
