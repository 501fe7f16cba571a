"""What a change or a wait is about: its row, its lines and its spans on the timeline."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from benchlib.model.advice import Advice
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source, whole_line
from benchlib.model.timeline import LineBlame
from benchlib.render import notes
from benchlib.render.html.places import Places
from benchlib.render.notes import Note
from benchlib.render.rows import Table, TableRow
from benchlib.render.text import visible

MOST_LINES = 3

RowIndex = tuple[str, int]
"""The name of a table, and an index into its rows."""


def sampled_lines(snapshot: Snapshot, advice: Advice) -> dict[Source, list[int]]:
    """Of advice on the host's own work, the moments at which its lines were seen to run."""
    found: dict[Source, list[int]] = {}
    for line in snapshot.lines if advice.evidence.spans == "host" else ():
        source = Source(line.file, line.line)
        # The collector's time has no moments.
        if line.moments and line.work_ns > line.gc_ns and source in advice.sources[:MOST_LINES]:
            found[source] = sorted([*found.get(source, ()), *(ns for _, ns in line.moments)])
    return found


class Targets:
    """A target's `spans` holds the fields that its spans have, as spans.js names them.

    A list stands for any of its values.
    """

    def __init__(self, snapshot: Snapshot, tables: dict[str, Table], places: Places) -> None:
        self._snapshot, self._tables, self._places = snapshot, tables, places
        self._blames = {notes.blame_sentence(b): b for b in notes.largest_blames(snapshot)}

    def of(self, note: Note) -> dict[str, Any] | None:
        sources: Sequence[Source | None]
        row, spans = None, None
        if note.advice:
            sources = note.advice.sources
            row, spans = self._row_of(note.advice), self._spans_of(note.advice)
        elif blame := self._blames.get(note.text):
            sources = (blame.source, blame.enqueued_at) if isinstance(blame, LineBlame) else (None,)
            row = self._account_row(blame.account, sources[0])
            spans = {"type": "wait", "account": visible(blame.account), **self._at(sources[:1])}
        elif note.kind == "ending":
            ended = (p for p in self._snapshot.processes if p.ended and p.ended in note.text)
            sources = [process.error_at for process in ended]
        else:
            return None
        lines = self._at(sources).get("at", [])[:MOST_LINES]
        return {"text": note.text, "row": row, "lines": lines, "spans": spans}

    def _row_of(self, advice: Advice) -> RowIndex | None:
        evidence, source = advice.evidence, next(iter(advice.sources), None)
        if evidence.name is not None:
            return self._labelled_row(visible(evidence.name), "command", source)
        if evidence.spans == "compiling":
            return self._line_row(source) or self._labelled_row("(building)", "remark", source)
        return self._account_row(evidence.account or "", source)

    def _spans_of(self, advice: Advice) -> dict[str, Any]:
        evidence = advice.evidence
        if sampled := sampled_lines(self._snapshot, advice):
            return {"type": "sample", **self._at(sampled)}
        if evidence.spans == "host" or (evidence.spans == "block" and not evidence.account):
            return {"bound": "host"}  # All the host's work on the critical path stands for it.
        given = {"account": evidence.account, "name": evidence.name}
        spans = {field: visible(value) for field, value in given.items() if value is not None}
        sources = (evidence.source,) if evidence.source or spans else advice.sources
        return {"type": evidence.spans, **spans, **self._at(sources)}

    def _at(self, sources: Iterable[Source | None]) -> dict[str, list[str]]:
        lines = list(dict.fromkeys(filter(None, map(self._places.line, sources))))
        return {"at": lines} if lines else {}

    def _account_row(self, path: str, source: Source | None) -> RowIndex | None:
        """An account's row. For unbilled time it is the line's row, which says more."""
        if not path and (of_line := self._line_row(source)):
            return of_line
        rows = enumerate(self._tables["accounts"].rows) if "accounts" in self._tables else ()
        return next((("accounts", at) for at, row in rows if row.account == path), None)

    def _line_row(self, source: Source | None) -> RowIndex | None:
        rows = enumerate(self._tables["lines"].rows) if source and "lines" in self._tables else ()
        return next((("lines", at) for at, row in rows if row.source == whole_line(source)), None)

    def _labelled_row(self, label: str, kind: str, source: Source | None) -> RowIndex | None:
        """The row with this label. Of several, it is that of this line, or else the costliest."""
        named = len(self._snapshot) > 1
        for name in ("accounts",) if named else ("functions", "accounts"):
            rows = self._tables[name].rows if name in self._tables else []
            same = [at for at, row in enumerate(rows) if (row.label, row.kind) == (label, kind)]
            if same:
                ranks = [(rows[at].source == source, _time_ns(rows[at])) for at in same]
                return name, same[ranks.index(max(ranks))]
        return None


def _time_ns(row: TableRow) -> float:
    return max(row.cells[c].value or 0 if c in row.cells else 0 for c in ("device", "self"))
