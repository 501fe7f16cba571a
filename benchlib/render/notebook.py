"""A snapshot as a table in a notebook. It has no script, and takes the notebook's colours."""

from __future__ import annotations

from html import escape

from benchlib.analysis.findings import findings
from benchlib.model.snapshot import Snapshot
from benchlib.render import notes
from benchlib.render.grid import COLUMNS, Row, grid
from benchlib.render.units import count

MAX_ROWS = 200
"""A notebook keeps its output, and grows slow with much of it."""


def html_table(snapshot: Snapshot) -> str:
    columns, rows = grid(snapshot)
    sentences = [
        " · ".join(notes.headline(snapshot)),
        *notes.caveats(snapshot),
        *notes.waits(snapshot),
        *map(notes.finding_sentence, findings(snapshot)),
    ]
    if rows[MAX_ROWS:]:
        hidden = count(len(rows) - MAX_ROWS, "more row")
        sentences.insert(0, f'{hidden} not shown: benchlib.save("run.html") has them all.')

    head = "".join(f'<th title="{escape(COLUMNS[name])}">{name}</th>' for name in columns)
    return "\n".join(
        [
            # The classes keep MathJax away from dollar signs in names.
            '<div class="benchlib tex2jax_ignore mathjax_ignore">',
            '<table cellpadding="4" '
            'style="white-space:nowrap;text-align:right;font-variant-numeric:tabular-nums">',
            f'<thead><tr><th style="text-align:left">account</th>{head}</tr></thead><tbody>',
            *(_row(row, columns) for row in rows[:MAX_ROWS]),
            "</tbody></table>",
            *(f'<p style="margin:0.3em 0">{escape(sentence)}</p>' for sentence in sentences),
            "</div>",
        ]
    )


def _row(row: Row, columns: list[str]) -> str:
    label = f"<i>{escape(row.label)}</i>" if row.operation else escape(row.label)
    texts = (row.cells[column].text if column in row.cells else "" for column in columns)
    cells = "".join(f"<td>{escape(text)}</td>" for text in texts)
    return f'<tr><td style="text-align:left">{"&emsp;" * row.depth}{label}</td>{cells}</tr>'
