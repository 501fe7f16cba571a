"""Under a merged table: each account's least, mean and greatest time over the processes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from benchlib.analysis.compare.spread import is_one_job, spreads
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.render.rows import Cell, Table, TableRow, cells, number, time
from benchlib.render.text import visible

_COLUMNS = ("n", "min", "mean", "max", "slowest", "imbalance")


def imbalance(snapshot: Snapshot) -> Iterator[Table]:
    """A table of wall time and one of device time. Both are empty unless the run is merged."""
    label = process_labels(snapshot)
    for kind in ("wall", "device"):
        rows = (
            TableRow(
                visible(spread.account or "(total)"),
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
    hosts = len({process.host for process in snapshot.processes}) > 1
    return partial(_label, ranked=is_one_job(snapshot), hosts=hosts)


def _label(process: Process, ranked: bool, hosts: bool) -> str:
    if ranked:
        return f"rank {process.rank}"
    if process.pid is None:
        return visible(process.id[:8])
    host = visible(process.host.partition(".")[0])[-10:]
    return f"{host}:{process.pid}" if hosts else f"pid {process.pid}"
