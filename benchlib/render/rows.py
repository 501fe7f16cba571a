"""Tables as data. The terminal, the notebook and the page all draw these."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

import attrs

from benchlib.model.account import Variant
from benchlib.model.coverage import Coverage
from benchlib.model.source import Source
from benchlib.model.units import UNKNOWN, duration, scaled, share

MEANINGS = {
    "calls": "Entries into an account, or commands enqueued",
    "wall": "Wall time of the account and those under it",
    "self": "Wall time during which it was the current account",
    "cpu": "The thread's CPU time",
    "waiting": "Time spent blocked on a device",
    "commands": "Commands enqueued",
    "host": "Time on the host spent neither asleep, waiting nor building, as sampled",
    "asleep": "Time in which a thread slept, or waited for input, a lock or the GIL, as sampled",
    "MPI": "Time spent in calls of MPI",
    "late rank": "The part of the time in MPI spent waiting for a rank that came later",
    "the rest": "The part of the time in MPI that the communication itself took",
    "building": "Time spent building programs",
    "of limit": "The share of what benchlib devices --measure got out of the device",
    "bound by": "Which of the device's two limits the declared work comes nearer to",
    "elapsed": "The length of the process's recording, or the wall time of a row under it",
    "median": "The device time of a typical launch",
    "device": "Device time of the commands enqueued here and under it",
    "bytes": "Bytes moved, allocated, or declared with add_work",
    "rate": "Bytes in a second",
    "compute": "Operations in a second, as declared with add_work",
    "imbalance": "How far the slowest process lies above the mean",
}


class Cell(NamedTuple):
    text: str
    value: float | None = None
    """What it sorts by."""
    share: str | None = None
    """Of its column's whole, in a column that shows shares."""


@attrs.frozen
class TableRow:
    label: str
    cells: dict[str, Cell]
    """By column, without those in which it has nothing to say."""
    depth: int = 0
    kind: Literal["branch", "command", "remark", "fold"] = "branch"
    """Only a branch has rows under it, and a fold, which hides them at first on the page."""
    account: str | None = None
    source: Source | None = None
    code: str | None = None
    """The text of its line."""
    variant: Variant | None = None
    notes: tuple[str, ...] = ()
    """Further lines under it."""


@attrs.frozen
class Table:
    title: str
    """The heading of the names."""
    columns: tuple[str, ...]
    rows: list[TableRow]
    footer: str | None = None

    @classmethod
    def of(
        cls, title: str, columns: Iterable[str], rows: Iterable[TableRow], footer: str | None = None
    ) -> Table:
        """Without the columns, and the leaves, that would be empty."""
        wanted = tuple(columns)
        kept = [row for row in rows if row.kind == "branch" or row.cells.keys() & wanted]
        filled = {column for row in kept for column in row.cells}
        return cls(title, tuple(column for column in wanted if column in filled), kept, footer)


def cells(**given: Cell | None) -> dict[str, Cell]:
    return {column.replace("_", " "): cell for column, cell in given.items() if cell}


def number(count: int) -> Cell | None:
    return Cell(f"{count:,}", count) if count else None


def time(ns: float | None) -> Cell | None:
    return None if ns is None else Cell(duration(ns), ns)


def amount(value: float | None, unit: str) -> Cell | None:
    return Cell(scaled(value, unit), value) if value else None


def device_time(ns: int, coverage: Coverage, whole: int) -> Cell | None:
    if not coverage.timed:
        return Cell(UNKNOWN, None, "") if coverage.missing else None
    bound = "≥" if coverage.missing else ""
    return Cell(bound + duration(ns), ns, share(ns, whole) if whole else "")
