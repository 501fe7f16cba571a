"""The table of time in MPI, by line and account."""

from __future__ import annotations

from benchlib.analysis.compare.late_ranks import waiting_ns
from benchlib.model.mpi import MpiLine
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count
from benchlib.render.code import is_sampled
from benchlib.render.rows import Table, TableRow, cells, time
from benchlib.render.text import place, visible

MOST_LINES = 8
SMALLEST_SHARE = 0.01
"""Of the billed time."""


def mpi_lines(snapshot: Snapshot) -> Table:
    """The table of time in MPI. It is empty where the table of sampled lines says as much."""
    waiting = waiting_ns(snapshot)
    lines = snapshot.mpi.lines if waiting or not is_sampled(snapshot) else ()
    floor_ns = SMALLEST_SHARE * (snapshot.billed_ns or 0)
    shown = [line for line in lines[:MOST_LINES] if line.total_ns >= floor_ns]
    notes = ["The split is estimated from the rank that spent the least."] if waiting else []
    if hidden := len(lines) - len(shown):
        notes.append(f"Hidden: {count(hidden, 'smaller line')}.")
    rows = (_row(line, waiting.get(line)) for line in shown)
    return Table.of("MPI by line", ("MPI", "late rank", "the rest"), rows, " ".join(notes) or None)


def _row(line: MpiLine, waiting_ns: int | None) -> TableRow:
    label = place(line.source) if line.source else "(other)"
    return TableRow(
        f"{label} in {visible(line.account)}" if line.account else label,
        cells(
            MPI=time(line.total_ns),
            late_rank=time(waiting_ns),
            the_rest=time(None if waiting_ns is None else line.total_ns - waiting_ns),
        ),
        source=line.source,
    )
