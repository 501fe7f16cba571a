"""Under a merged table: each account's least, mean and greatest time over the processes."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from benchlib.analysis.compare.labels import labels
from benchlib.analysis.compare.spread import spreads, waiting_ns
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.render.rows import Cell, Table, TableRow, cells, number, time
from benchlib.render.text import visible

_COLUMNS = ("n", "min", "mean", "max", "slowest", "imbalance")


def imbalance(snapshot: Snapshot) -> Iterator[Table]:
    """A table of wall time and one of device time. Both are empty unless the run is merged."""
    label = process_labels(snapshot)
    some_waited = any(map(waiting_ns, snapshot.processes))
    for kind in ("wall", "device"):
        whole = "(at work)" if kind == "wall" and some_waited else "(total)"
        rows = (
            TableRow(
                visible(spread.account or whole),
                cells(
                    n=number(spread.processes),
                    min=time(spread.min_ns),
                    mean=time(spread.mean_ns),
                    max=time(spread.max_ns),
                    slowest=Cell(label(spread.slowest)),
                    imbalance=Cell(f"{spread.imbalance:.0%}", spread.imbalance),
                ),
            )
            for spread in spreads(snapshot, kind)
        )
        yield Table.of(f"{kind} by process", _COLUMNS, rows)


def process_labels(snapshot: Snapshot) -> Callable[[Process], str]:
    by_id = labels(snapshot)
    return lambda process: visible(by_id[process.id])
