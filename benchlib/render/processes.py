"""The tables that compare a run's processes: their lengths, their imbalance, and time in MPI."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.compare import late_ranks
from benchlib.analysis.compare.labels import labels
from benchlib.analysis.compare.spread import at_work_ns, device_ns, spreads, waiting_ns
from benchlib.model import paths
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count
from benchlib.render.code import is_sampled
from benchlib.render.rows import Cell, Table, TableRow, cells, number, time
from benchlib.render.text import place, visible

MOST_ROWS = 8
SMALLEST_SHARE = 0.01
"""Of the billed time, for a line that calls MPI."""


def processes(snapshot: Snapshot, most: int = MOST_ROWS) -> Table:
    """The table of a merged run's processes, the longest at work first."""
    everyone, label, rows = snapshot.processes, labels(snapshot), []
    some_waited = any(map(waiting_ns, everyone))
    for process in sorted(everyone, key=at_work_ns, reverse=True)[:most] if everyone[1:] else ():
        figures = cells(
            elapsed=time(process.elapsed_ns),
            at_work=time(at_work_ns(process) if some_waited else None),
            device=time(device_ns(process) or None),
        )
        rows.append(TableRow(visible(label[process.id]), figures))
    rest = f"And {count(len(everyone) - most, 'shorter one')}. " if everyone[most:] else ""
    footer = f"{rest}Other tables show sums over the processes."
    return Table.of("process", ("elapsed", "at work", "device"), rows, footer)


def imbalance(snapshot: Snapshot) -> Iterator[Table]:
    """How each account's wall time is spread over the processes, and then its device time."""
    label, some_waited = labels(snapshot), any(map(waiting_ns, snapshot.processes))
    for kind in ("wall", "device"):
        whole, rows = "(at work)" if kind == "wall" and some_waited else "(total)", []
        for spread in spreads(snapshot, kind):
            figures = cells(
                n=number(spread.processes),
                min=time(spread.min_ns),
                mean=time(spread.mean_ns),
                max=time(spread.max_ns),
                slowest=Cell(visible(label[spread.slowest.id])),
                imbalance=Cell(f"{spread.imbalance:.0%}", spread.imbalance),
            )
            rows.append(TableRow(visible(spread.account or whole), figures))
        columns = "n", "min", "mean", "max", "slowest", "imbalance"
        yield Table.of(f"{kind} by process", columns, rows)


def mpi_lines(snapshot: Snapshot) -> Table:
    """The table of time in MPI. It is empty where the table of sampled lines says as much."""
    waiting, rows = late_ranks.waiting_ns(snapshot), []
    lines = snapshot.mpi.lines if waiting or not is_sampled(snapshot) else ()
    for line in lines[:MOST_ROWS]:
        if line.total_ns >= SMALLEST_SHARE * (snapshot.billed_ns or 0):
            figures = cells(MPI=time(line.total_ns))
            if (late_ns := waiting.get(line)) is not None:
                figures |= cells(late_rank=time(late_ns), the_rest=time(line.total_ns - late_ns))
            label = paths.within(place(line.source) if line.source else paths.OTHER, line.account)
            rows.append(TableRow(visible(label), figures, source=line.source))
    notes = ["The split is estimated from the rank that spent the least."] if waiting else []
    if hidden := len(lines) - len(rows):
        notes.append(f"Hidden: {count(hidden, 'smaller line')}.")
    return Table.of("MPI by line", ("MPI", "late rank", "the rest"), rows, " ".join(notes) or None)
