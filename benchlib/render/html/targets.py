"""What a change or a wait is about: its row, its line and its spans on the timeline."""

from __future__ import annotations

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

RowIndex = tuple[str, int]
"""The name of a table, and an index into its rows."""


class Targets:
    """A target's `spans` holds the fields that its spans have, as spans.js names them."""

    def __init__(self, snapshot: Snapshot, tables: dict[str, Table], places: Places) -> None:
        self._snapshot, self._tables, self._places = snapshot, tables, places
        self._blames = {notes.blame_sentence(b): b for b in notes.largest_blames(snapshot)}

    def of(self, note: Note) -> dict[str, Any] | None:
        if note.advice:
            source = next(iter(note.advice.sources), None)
            row, spans = self._of_advice(note.advice, source)
        elif blame := self._blames.get(note.text):
            source = blame.source if isinstance(blame, LineBlame) else None
            row = self._account_row(blame.account, source)
            spans = {"type": "wait", "account": visible(blame.account), **self._at(source)}
        else:
            return None
        return {"text": note.text, "row": row, "at": self._places.line(source), "spans": spans}

    def _of_advice(
        self, advice: Advice, source: Source | None
    ) -> tuple[RowIndex | None, dict[str, str | None]]:
        evidence, account = advice.evidence, advice.evidence.account
        row = self._account_row(account or "", source)
        if evidence.spans == "host" or (evidence.spans == "block" and not account):
            # Samples do not say when a line ran, so all the host's work on the path stands for it.
            return row, {"bound": "host"}
        spans: dict[str, str | None] = {"type": evidence.spans, **self._at(evidence.source)}
        if account is not None:
            spans["account"] = visible(account)
        if evidence.name is not None:
            spans["name"] = name = visible(evidence.name)
            row = self._labelled_row(name, "command", source)
        elif evidence.spans == "compiling":
            row = self._line_row(source) or self._labelled_row("(building)", "remark", source)
        return row, spans

    def _at(self, source: Source | None) -> dict[str, str | None]:
        return {"at": self._places.line(source)} if source else {}

    def _account_row(self, path: str, source: Source | None) -> RowIndex | None:
        """Of unbilled time, its line says more than its account."""
        if not path and (of_line := self._line_row(source)):
            return of_line
        rows = enumerate(self._tables["accounts"].rows) if "accounts" in self._tables else ()
        return next((("accounts", at) for at, row in rows if row.account == path), None)

    def _line_row(self, source: Source | None) -> RowIndex | None:
        rows = enumerate(self._tables["lines"].rows) if source and "lines" in self._tables else ()
        return next((("lines", at) for at, row in rows if row.source == whole_line(source)), None)

    def _labelled_row(self, label: str, kind: str, source: Source | None) -> RowIndex | None:
        """Of several, that of this line, or else the dearest."""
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
