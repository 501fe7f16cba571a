"""Under a merged table: each account's least, mean and greatest time over the processes."""

from __future__ import annotations

from benchlib.analysis.spread import Spread, is_one_job, spreads
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.render.fit import fit
from benchlib.render.text import visible
from benchlib.render.units import duration


def imbalance(snapshot: Snapshot, width: int, encoding: str | None = None) -> list[str]:
    """A table of wall time and one of device time, each after a blank line, if merged."""
    lines = []
    ranked = is_one_job(snapshot)
    hosts = len({process.host for process in snapshot.processes}) > 1
    for time in ("wall", "device"):
        if found := spreads(snapshot, time):
            rows = [[f"{time} by process", "n", "min", "mean", "max", "slowest", "imbalance"]]
            rows += [_row(spread, _label(spread.slowest, ranked, hosts)) for spread in found]
            lines += ["", *fit(rows, width, encoding)]
    return lines


def _row(spread: Spread, slowest: str) -> list[str]:
    return [
        visible(spread.account or "(total)"),
        f"{spread.processes:,}",
        *map(duration, (spread.min_ns, spread.mean_ns, spread.max_ns)),
        slowest,
        f"{spread.imbalance:.0%}",
    ]


def _label(process: Process, ranked: bool, hosts: bool) -> str:
    if ranked:
        return f"rank {process.rank}"
    if process.pid is None:
        return visible(process.id[:8])
    host = visible(process.host.partition(".")[0])[-10:]
    return f"{host}:{process.pid}" if hosts else f"pid {process.pid}"
