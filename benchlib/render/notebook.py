"""A snapshot as a table in a notebook. It has no script, and takes the notebook's colours."""

from __future__ import annotations

from html import escape
from typing import Any

from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count
from benchlib.render import notes
from benchlib.render.report import tables
from benchlib.render.rows import MEANINGS, Table, TableRow

MAX_ROWS = 200
"""A notebook keeps its output, and grows slow with much of it."""


def html_table(snapshot: Snapshot, *, advice: bool = True, **options: Any) -> str:
    if advice:
        sentences = [" · ".join(notes.headline(snapshot)), *(n.text for n in notes.notes(snapshot))]
    else:
        sentences = notes.lacks(snapshot)
    return "\n".join(
        [
            # The classes keep MathJax away from dollar signs in names.
            '<div class="benchlib tex2jax_ignore mathjax_ignore">',
            *map(markup, tables(snapshot, **options) if snapshot.accounts else ()),
            *map(_paragraph, sentences),
            "</div>",
        ]
    )


def markup(table: Table) -> str:
    head = "".join(f'<th title="{escape(MEANINGS.get(c, c))}">{c}</th>' for c in table.columns)
    footers = [table.footer] if table.footer else []
    if hidden := len(table.rows[MAX_ROWS:]):
        footers.append(f"{count(hidden, 'more row')} not shown: benchlib.print() has them all.")
    return "\n".join(
        [
            '<table cellpadding="4" '
            'style="white-space:nowrap;text-align:right;font-variant-numeric:tabular-nums">',
            f'<thead><tr><th style="text-align:left">{escape(table.title)}</th>{head}</tr></thead>',
            "<tbody>",
            *(_row(row, table.columns) for row in table.rows[:MAX_ROWS]),
            "</tbody></table>",
            *map(_paragraph, footers),
        ]
    )


def _row(row: TableRow, columns: tuple[str, ...]) -> str:
    label = escape(row.label) if row.kind == "branch" else f"<i>{escape(row.label)}</i>"
    label += f" <code>{escape(row.code)}</code>" if row.code else ""
    label += "".join(f"<br>&emsp;<i>{escape(note)}</i>" for note in row.notes)
    texts = (row.cells[column].text if column in row.cells else "" for column in columns)
    cells = "".join(f"<td>{escape(text)}</td>" for text in texts)
    return f'<tr><td style="text-align:left">{"&emsp;" * row.depth}{label}</td>{cells}</tr>'


def _paragraph(sentence: str) -> str:
    return f'<p style="margin:0.3em 0">{escape(sentence)}</p>'
