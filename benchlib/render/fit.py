"""A table of names and figures within a width, with no name cut short."""

from __future__ import annotations

from collections.abc import Sequence

from benchlib.render import text


def fit(rows: Sequence[Sequence[str]], width: int, encoding: str | None = None) -> list[str]:
    """Aligned lines. A name that leaves its figures no room goes on lines of its own above them."""
    rows = [[text.encodable(cell, encoding) for cell in row] for row in rows]
    figures = text.columns([row[1:] for row in rows], left=0)
    room = max(width - max(map(text.width, figures)) - 2, text.MIN_NAME_CELLS)
    cells = max((n for row in rows if (n := text.width(row[0])) <= room), default=0)
    lines = []
    for (name, *_), line in zip(rows, figures, strict=True):
        if text.width(name) > room:
            lines += text.wrap(name, max(width, text.MIN_NAME_CELLS))
            name = ""
        lines.append(f"{text.pad(name, cells)}  {line}".rstrip())
    return lines
