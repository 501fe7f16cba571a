"""The page of `benchlib diff`: two runs side by side, on one scale."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from html import escape

import attrs

from benchlib.analysis.compare.kinship import separate_runs
from benchlib.model import paths
from benchlib.model.diff import Change, CodeRow, Diff
from benchlib.model.redaction import anonymous
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import UNKNOWN
from benchlib.render import diff as words
from benchlib.render import family, notes
from benchlib.render.family import Placed
from benchlib.render.html import document, spans, tables
from benchlib.render.html.summary import cuts, paragraphs
from benchlib.render.legend import title
from benchlib.render.rows import Cell, Table, TableRow, cells, time
from benchlib.render.text import visible
from benchlib.runtime.background import no_collection

COLUMNS = "before", "after", "change", "launches", "bytes"


@no_collection()
def page(old: Snapshot, new: Snapshot, diff: Diff, fail_over: float | None, source: bool) -> str:
    """It says what the terminal does. Without `source`, it holds no code, arguments or data."""
    old, new = (old, new) if source else (anonymous(old), anonymous(new))
    found = {
        "wallChange": Table.of("wall time", COLUMNS, _wall_rows(diff)),
        "deviceChange": Table.of("device time", COLUMNS, _device_rows(diff)),
        "functionChange": Table.of("function", COLUMNS, _code_rows(diff.calls)),
        "lineChange": Table.of("line", COLUMNS, _code_rows(diff.lines)),
    }
    filled = {name: table for name, table in found.items() if table.columns}
    headlines = _of_both(*([" · ".join(notes.headline(each))] for each in (old, new)))
    warnings = [remark for remark in words.remarks(diff) if remark.endswith(diff.warnings)]
    parts = {
        "title": escape(f"{' → '.join(dict.fromkeys(map(title, (old, new))))}, before and after"),
        "verdict": paragraphs(words.verdict(diff, fail_over)),
        "startup": paragraphs(each for each in words.remarks(diff) if each not in warnings),
        "caveats": paragraphs([*warnings, *_of_both(*map(_caveats, (old, new), diff.runs))]),
        "headline": "<br>".join(map(escape, headlines)),
        "cuts": paragraphs(_of_both(_cuts(old), _cuts(new))),
    }
    drawn = [*_latest_run("before", old), *_latest_run("after", new)]
    data = {"processes": len(drawn), "tables": tables.encode(filled, new, source), "histograms": []}
    return document(parts, data, spans.on_one_axis(drawn), [old, new])


def _of_both(before: Iterable[str], after: Iterable[str]) -> list[str]:
    return [*(f"Before: {each}" for each in before), *(f"After: {each}" for each in after)]


def _cuts(snapshot: Snapshot) -> Iterator[str]:
    if (runs := len(separate_runs(snapshot.processes))) > 1 and snapshot.members:
        yield f"The timeline has the latest of {runs:,} runs."
    yield from cuts(snapshot)


def _caveats(snapshot: Snapshot, runs: int) -> Iterator[str]:
    """`runs` are the repeats that the comparison has found, and already speaks of."""
    yield from family.different_runs(snapshot) if runs == 1 else ()
    yield from (note.text for note in notes.endings(snapshot))


def _latest_run(side: str, snapshot: Snapshot) -> Iterator[Placed]:
    latest = {process.id for run in separate_runs(snapshot.processes)[-1:] for process in run}
    for axis in family.axes(snapshot):
        own = [each for each in axis if any(p.id in latest for p in each.snapshot.processes)]
        zero_ns = min((each.start_ns for each in own), default=0)
        for member, label, start_ns in own:
            yield Placed(
                member, f"{side}: {label}" if len(latest) > 1 else side, start_ns - zero_ns
            )


def _cells(change: Change, said: str) -> dict[str, Cell]:
    both = change.old, change.new
    before, after = (Cell(UNKNOWN) if ns is None else time(ns or None) for ns in both)
    return cells(before=before, after=after, change=Cell(said, change.delta) if said else None)


def _wall_rows(diff: Diff) -> Iterator[TableRow]:
    for row in diff.rows:
        if row.name is None and (row.wall_ns.old or row.wall_ns.new):
            figures = _cells(row.wall_ns, words.row_change(row, row.wall_ns))
            yield _account_row(row.account, figures)
    if diff.builds.old or diff.builds.new:
        yield TableRow(
            "(building)", _cells(diff.build_ns, words.size_of(diff.build_ns)), 0, "remark", ""
        )


def _device_rows(diff: Diff) -> Iterator[TableRow]:
    used = {
        path for row in diff.rows if row.name for path in (paths.ROOT, *paths.lineage(row.account))
    }
    for row in diff.rows:
        if row.account in used:
            launches, nbytes = words.counts(row)
            figures = _cells(row.device_ns, words.row_change(row, row.device_ns)) | cells(
                launches=Cell(launches, row.launches.delta) if launches else None,
                bytes=Cell(nbytes, row.nbytes.delta) if nbytes else None,
            )
            own = _account_row(row.account, figures)
            if row.name is not None:
                own = attrs.evolve(
                    own, label=visible(row.name), depth=own.depth + 1, kind="command"
                )
            yield own


def _account_row(path: str, figures: dict[str, Cell]) -> TableRow:
    names = paths.split(path)
    return TableRow(visible(names[-1]) if path else "(total)", figures, len(names), account=path)


def _code_rows(rows: Sequence[CodeRow]) -> Iterator[TableRow]:
    """A row for each of a function's or line's times that changed."""
    for row in rows:
        floor_ns = max(abs(change.delta or 0) for change in row.times.values()) / 50
        for heading, change in row.times.items():
            if abs(change.delta or 0) > floor_ns:
                label = f"{words.code_name(row)}, {heading}"
                figures = _cells(change, words.code_change(row, change))
                yield TableRow(label, figures, code=row.text and visible(row.text))
