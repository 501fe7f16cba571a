"""Under a merged table: each account's least, mean and greatest time over the processes."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter

from benchlib.analysis.compare.spread import is_one_job, spreads, waiting_ns
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.render.rows import Cell, Table, TableRow, cells, number, time
from benchlib.render.text import visible

_COLUMNS = ("n", "min", "mean", "max", "slowest", "imbalance")
_WIDEST = 24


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
    """Each goes by the first of its rank, name, script, arguments and file that no other shares."""
    everyone, labels = snapshot.processes, {}
    for name_of in (
        _rank if is_one_job(snapshot) else attrgetter("name"),
        _rank,
        _script,
        partial(_arguments, common=_common_arguments(everyone)),
        attrgetter("file"),
    ):
        names = {p.id: _cut(name_of(p) or "") for p in everyone if p.id not in labels}
        uses = Counter([*names.values(), *labels.values()])
        labels |= {id: name for id, name in names.items() if name and uses[name] == 1}
    hosts = len({process.host for process in everyone}) > 1
    return lambda process: labels.get(process.id) or _by_pid(process, hosts)


def _rank(process: Process) -> str | None:
    return None if process.rank is None else f"rank {process.rank}"


def _script(process: Process) -> str:
    return os.path.basename("".join(process.argv[:1]))


def _common_arguments(processes: Iterable[Process]) -> dict[str, set[tuple[int, str]]]:
    """By script, the arguments that all of its processes have in the same place."""
    common: dict[str, set[tuple[int, str]]] = {}
    for process in processes:
        own = set(enumerate(process.argv[1:]))
        common[_script(process)] = own & common.get(_script(process), own)
    return common


def _arguments(process: Process, common: dict[str, set[tuple[int, str]]]) -> str:
    script = _script(process)
    own = (word for at, word in enumerate(process.argv[1:]) if (at, word) not in common[script])
    return " ".join([script, *own])


def _cut(name: str) -> str:
    """Names differ mostly at their ends."""
    return visible(name if len(name) <= _WIDEST else "…" + name[1 - _WIDEST :])


def _by_pid(process: Process, hosts: bool) -> str:
    if process.pid is None:
        return visible(process.id[:8])
    host = process.host.partition(".")[0][-10:]
    pid = f"{host}:{process.pid}" if hosts else f"pid {process.pid}"
    return _cut(f"{process.name or _script(process)} {pid}".strip())
