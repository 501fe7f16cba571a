"""The program's source, with each line's figures beside it."""

from __future__ import annotations

from collections import Counter
from typing import Any

import attrs

from benchlib.model.calls import cost_ns, pool_lines
from benchlib.model.names import Names
from benchlib.model.snapshot import Snapshot
from benchlib.render import code
from benchlib.render.html.sources import Reader
from benchlib.render.text import visible

MIN_SHARE = 0.01
"""Of the time of all the program's lines. A file with less is not listed."""


def listing(snapshot: Snapshot) -> dict[str, Any] | None:
    """The files that cost time, the costliest first."""
    # A line with a lambda or a comprehension belongs to two functions, but is listed once.
    lines = pool_lines(attrs.evolve(line, function="") for line in snapshot.lines if line.line)
    table = code.lines(attrs.evolve(snapshot, lines=lines))
    costs_ns: Counter[str] = Counter()
    for line in lines:
        costs_ns[line.file] += cost_ns(line)

    reader, files = Reader(snapshot), []
    for path, ns in costs_ns.most_common():
        if not ns or ns < MIN_SHARE * costs_ns.total():
            break
        text = reader.read(path, {n.line: n.text for n in lines if n.file == path and n.text})
        cells = {r.source.line: r.cells for r in table.rows if r.source and r.source.file == path}
        listed = [
            (number, _shown(text.lines.get(number)), cells.get(number))
            for number in sorted({*text.lines, *cells})
        ]
        files.append(
            {"name": visible(Names(snapshot).file(path)), "remark": text.remark, "lines": listed}
        )
    return {"columns": table.columns, "files": files} if files else None


def _shown(line: str | None) -> str | None:
    return line and visible(line.expandtabs(4))
