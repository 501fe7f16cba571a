"""The page's table of processes, with the costliest accounts, commands and lines of each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import attrs

from benchlib.analysis.compare.kinship import in_order
from benchlib.analysis.compare.labels import labels
from benchlib.analysis.compare.spread import is_one_job
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.render import code
from benchlib.render.processes import processes
from benchlib.render.rows import Table, TableRow, cells, time
from benchlib.render.text import visible

MOST_PROCESSES = 200
MOST_ROWS = 6
"""Of each kind, under one process."""
COLUMNS = "elapsed", "at work", "device"


def processes_with_work(snapshot: Snapshot) -> Table:
    """Ranks come with the longest at work first, and a family in the order of the timeline."""
    table, label = processes(snapshot, MOST_PROCESSES), labels(snapshot)
    named = {visible(label[process.id]): process for process in in_order(snapshot.processes)}
    place = {name: index for index, name in enumerate(named)}
    members = {member.processes[0].id: member for member in snapshot.members}
    # A merge keeps only the text on which its processes agree.
    known = {Source(line.file, line.line) for line in snapshot.lines if line.text}
    rows = []
    for row in (
        table.rows if is_one_job(snapshot) else sorted(table.rows, key=lambda r: place[r.label])
    ):
        process = named[row.label]
        rows += [row, *_totals(process), *_lines(members.get(process.id), known)]
    return Table.of(table.title, COLUMNS, rows, table.footer)


def _totals(process: Process) -> Iterator[TableRow]:
    accounts = sorted(filter(None, process.totals), key=lambda a: -(process.totals[a][0] or 0))
    for path in sorted(accounts[:MOST_ROWS]):
        wall_ns, device_ns = process.totals[path]
        figures = cells(elapsed=time(wall_ns), device=time(device_ns or None))
        yield TableRow(visible(path), figures, 1, account=path)
    by_name = Counter[str]()
    for (_, name), ns in process.operation_totals.items():
        by_name[name] += ns
    for name, ns in by_name.most_common(MOST_ROWS):
        yield TableRow(visible(name), cells(device=time(ns or None)), 1, "command")


def _lines(member: Snapshot | None, known: set[Source]) -> Iterator[TableRow]:
    for row in code.lines(member, threshold=1, most=MOST_ROWS).rows if member else ():
        times = (
            row.cells.get(column) for column in ("host", "asleep", "waiting", "MPI", "building")
        )
        wall_ns = sum(cell.value or 0 for cell in times if cell)
        figures = cells(elapsed=time(wall_ns or None), device=row.cells.get("device"))
        text = row.code if row.source in known else None
        yield attrs.evolve(row, code=text, cells=figures, depth=1, notes=())
