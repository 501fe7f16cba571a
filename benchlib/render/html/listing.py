"""The program's source as a table: a branch for each file, and a row for each line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import attrs

from benchlib.model.calls import cost_ns, pool_lines
from benchlib.model.names import Names
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.render import code
from benchlib.render.html.sources import Reader
from benchlib.render.rows import Table, TableRow
from benchlib.render.text import visible

MIN_SHARE = 0.01
"""Of the time of all the program's lines. A file with less is not listed."""
COSTLIEST_LINES, CONTEXT_LINES = 30, 2
"""Lines that are further than this from the costliest ones start folded."""
SHORTEST_FOLD = 4


def listing(snapshot: Snapshot) -> Table:
    """The files that cost time, the costliest first."""
    # A line with a lambda or a comprehension belongs to two functions, but is listed once.
    lines = pool_lines(attrs.evolve(line, function="") for line in snapshot.lines if line.line)
    table = code.lines(attrs.evolve(snapshot, lines=lines))
    measured = {row.source: row for row in table.rows if row.source}
    costs_ns: Counter[str] = Counter()
    for line in lines:
        costs_ns[line.file] += cost_ns(line)

    reader, names, rows = Reader(snapshot), Names(snapshot), []
    for path, ns in costs_ns.most_common():
        if not ns or ns < MIN_SHARE * costs_ns.total():
            break
        text = reader.read(path, {n.line: n.text for n in lines if n.file == path and n.text})
        notes = (text.remark,) if text.remark else ()
        rows.append(TableRow(visible(names.file(path)), {}, notes=notes))
        rows += _rows(path, text.lines, measured)
    return Table("line", table.columns if rows else (), rows)


def _rows(path: str, texts: dict[int, str], measured: dict[Source, TableRow]) -> Iterator[TableRow]:
    """The rows under a file. `measured` has the costliest lines first."""
    costliest = [at.line for at in list(measured)[:COSTLIEST_LINES] if at.file == path]
    near = {line + step for line in costliest for step in range(-CONTEXT_LINES, CONTEXT_LINES + 1)}
    numbers = sorted({*texts, *(at.line for at in measured if at.file == path)})
    for is_near, (*run,) in groupby(numbers, key=near.__contains__):
        if is_folded := not is_near and len(run) >= SHORTEST_FOLD:
            yield TableRow(f"{run[0]} to {run[-1]}", {}, 1, "fold")
        for number in run:
            at, text = Source(path, number), visible(texts.get(number, "").expandtabs(4))
            row = measured.get(at) or TableRow("", {}, source=at)
            yield attrs.evolve(row, label=str(number), depth=1 + is_folded, code=text or None)
