"""What a sentence of the report is about: its lines, its row and its spans on the timeline."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from benchlib.model.advice import Advice
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source, whole_line
from benchlib.model.timeline import Blame
from benchlib.render.notes import Note
from benchlib.render.text import visible

MOST_LINES = 3


def target(snapshot: Snapshot, note: Note) -> dict[str, Any]:
    """`row` and `spans` hold the fields to look for. A list stands for any of its values."""
    row, spans, about = None, None, note.about
    if isinstance(about, Advice):
        row, spans = _subject(about), _spans_of(snapshot, about)
    elif isinstance(about, Blame):
        row = {"account": visible(about.account)}
        spans = {"type": "wait", **row, **_at(note.sources[:1])}
    elif note.kind == "verdict" and note.sources:
        spans = _host_spans(snapshot, note.sources)
    lines = _at(note.sources).get("at", [])[:MOST_LINES]
    return {"text": note.text, "row": row, "lines": lines, "spans": spans}


def sampled_lines(snapshot: Snapshot, sources: Sequence[Source | None]) -> dict[Source, list[int]]:
    """The moments at which the first of these lines were seen to run."""
    found: dict[Source, list[int]] = {}
    for line in snapshot.lines:
        source = Source(line.file, line.line)
        # The collector's time has no moments.
        if line.moments and line.work_ns > line.gc_ns and source in sources[:MOST_LINES]:
            found[source] = sorted([*found.get(source, ()), *(ns for _, ns in line.moments)])
    return found


def _host_spans(snapshot: Snapshot, sources: Sequence[Source | None]) -> dict[str, Any]:
    """Without samples, all the host's work on the critical path stands for the lines."""
    own = snapshot.members or [snapshot]
    sampled = [source for member in own for source in sampled_lines(member, sources)]
    return {"type": "sample", **_at(sampled)} if sampled else {"bound": "host"}


def _subject(advice: Advice) -> dict[str, str]:
    given = {"account": advice.evidence.account, "name": advice.evidence.name}
    return {field: visible(value) for field, value in given.items() if value is not None}


def _spans_of(snapshot: Snapshot, advice: Advice) -> dict[str, Any]:
    evidence, subject = advice.evidence, _subject(advice)
    if evidence.spans == "host":
        return _host_spans(snapshot, advice.sources)
    sources = (evidence.source,) if evidence.source or subject else advice.sources
    return {"type": evidence.spans, **subject, **_at(sources)}


def _at(sources: Iterable[Source | None]) -> dict[str, list[Source]]:
    lines = list(dict.fromkeys(filter(None, map(whole_line, sources))))
    return {"at": lines} if lines else {}
