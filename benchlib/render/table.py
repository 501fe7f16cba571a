"""A report as text: its tables, and the sentences under them."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any, TextIO

from benchlib.model.snapshot import Snapshot
from benchlib.render import notes
from benchlib.render.notes import Note
from benchlib.render.report import MOST_ROWS, tables
from benchlib.render.rows import Cell, Table, TableRow
from benchlib.render.sheet import BOLD, DIM, PLAIN, Sheet, SheetLine
from benchlib.render.text import emit
from benchlib.runtime.background import no_collection

SCREEN_LINES = 40


def show(
    snapshot: Snapshot,
    file: TextIO,
    *,
    width: int | None = None,
    color: bool | None = None,
    **options: Any,
) -> None:
    """Write the report as suits the stream: its width, its encoding, and colour on a terminal."""
    given = {name: value for name, value in options.items() if value is not None}
    text = table(snapshot, Sheet.suiting(file, width, color), **given)
    with suppress(BrokenPipeError):  # That nobody reads is no reason to end the program.
        emit(text, file)


def show_last(snapshot: Snapshot, heading: str = "", **options: Any) -> None:
    """Write the report after a program's end, on stderr if that is still open."""
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"\n{heading}")  # The program may have left a line unfinished.
        show(snapshot, sys.stderr, **options)


@no_collection()
def table(snapshot: Snapshot, sheet: Sheet = PLAIN, *, advice: bool = True, **options: Any) -> str:
    """The report's text. A program that has no accounts gets as many rows as fit one screen."""
    found = tables(snapshot, **options)
    if not snapshot.accounts:
        return "Nothing was recorded: benchlib was off."
    if not advice:
        text = [line for each in found for line in (*lines(each, sheet), "")]
        text += (line for lack in notes.lacks(snapshot) for line in sheet.sentence(lack))
        return "\n".join(text).rstrip()
    said = notes.notes(snapshot)
    text = _page(snapshot, found, said, sheet)
    if len(snapshot) == 1 and options in ({}, {"view": "tree"}):
        for most in range(MOST_ROWS - 1, 1, -1):
            if len(text) <= SCREEN_LINES:
                break
            waits = [note for note in said if note.kind == "wait"]
            said = [note for note in said if note not in waits[1:]]
            text = _page(snapshot, tables(snapshot, most=most), said, sheet)
    return "\n".join(text)


def _page(snapshot: Snapshot, found: list[Table], said: list[Note], sheet: Sheet) -> list[str]:
    text = [line for each in found for line in (*lines(each, sheet), "")]
    for part in _packed(notes.headline(snapshot), sheet.width):
        text += sheet.sentence(part)
    for note in said:
        if note.kind == "verdict":
            text += ["", *(sheet.styled(line, BOLD) for line in sheet.sentence(note.text))]
        else:
            text += sheet.sentence(note.text)
    return text


def lines(table: Table, sheet: Sheet = PLAIN) -> list[str]:
    laid_out = [SheetLine(table.title, table.columns, style=BOLD)]
    for row, (branch, trunk) in zip(table.rows, _tree_lines(table.rows), strict=True):
        cells = [_text(row.cells.get(column)) for column in table.columns]
        style = DIM if row.kind != "branch" and row.depth else ""
        laid_out.append(SheetLine(row.label, cells, branch, trunk, style, row.code, row.notes))
    return sheet.lay_out(laid_out) + (sheet.sentence(table.footer) if table.footer else [])


def _text(cell: Cell | None) -> str:
    if cell is None:
        return ""
    return cell.text if cell.share is None else f"{cell.text} {cell.share:>4}"


def _tree_lines(rows: list[TableRow]) -> list[tuple[str, str]]:
    """The `branch` and the `trunk` of each row's line."""
    drawn = []
    below = ""  # The lines that go on under the row, in three cells for each level.
    for row in reversed(rows):
        end = 3 * row.depth
        below = below.ljust(end + 2)
        if not row.depth:
            drawn.append(("", below[:2]))
            below = ""
        elif row.kind == "branch":
            passing, fork = below[: end - 3], "├─ " if below[end - 3] == "│" else "└─ "
            drawn.append((passing + fork, below[: end + 2]))
            below = f"{passing}│"
        else:
            drawn.append((below[: end - 1], below[: end - 1]))
    return drawn[::-1]


def _packed(parts: list[str], cells: int) -> list[str]:
    """The headline, broken between its parts."""
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1]) + len(part) + 3 <= cells:
            lines[-1] += f" · {part}"
        else:
            lines.append(part)
    return lines
