"""The figures and sentences of the page, as markup that can be read without its script."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from html import escape

from benchlib.analysis.critical_path.bounds import MAX_UNEXPLAINED, Verdict, parts
from benchlib.model.advice import Advice
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count, share
from benchlib.render import family, notes
from benchlib.render.legend import bound_label, title
from benchlib.render.notes import Note
from benchlib.render.text import visible

_SUMS = "Elapsed time and memory are the largest of any process. Billed time and counts are sums."
_AXES = "Each host and each run has a time axis of its own."


def summary(snapshot: Snapshot, verdict: Verdict | None, said: list[Note]) -> dict[str, str]:
    """The parts of page.html, by name. `data-note` is an index into `said`, for summary.js."""

    def items(kind: str) -> str:
        return "".join(
            f'<li data-note="{index}"><p>{_marked_up(note)}</p></li>'
            for index, note in enumerate(said)
            if note.kind == kind
        )

    return {
        "title": escape(title(snapshot)),
        "origin": escape(visible(" · ".join(_origin(snapshot)))),
        "endings": items("ending"),
        "headline": escape(" · ".join(notes.headline(snapshot))),
        "sums": _SUMS if snapshot.processes[1:] else "",
        "verdict": items("verdict"),
        "startup": items("startup"),
        "bounds": "".join(_bounds(verdict)),
        "changes": items("change"),
        "caveats": paragraphs(family.different_runs(snapshot)) + items("caveat"),
        "waits": items("wait"),
        "cuts": paragraphs([*cuts(snapshot), *[_AXES] * bool(family.axes(snapshot)[1:])]),
    }


def paragraphs(sentences: Iterable[str]) -> str:
    """The items of a list of notes that link to nothing."""
    return "".join(f"<li><p>{escape(visible(sentence))}</p></li>" for sentence in sentences)


def _marked_up(note: Note) -> str:
    """What to do stands out from why."""
    if not (isinstance(note.about, Advice) and note.about.change):
        return escape(note.text)
    cause, change, gain = map(escape, note.text.rpartition(visible(note.about.change)))
    change = re.sub(r"`(.+?)`", r"<code>\1</code>", change)
    return f"{cause}<b>{change}</b>{gain}"


def _origin(snapshot: Snapshot) -> Iterator[str]:
    """When the run began, and on what."""
    if started := min((p.started for p in snapshot.processes if p.started), default=None):
        yield f"{started[:16].replace('T', ' ')} UTC"
    drivers = (f"{device.platform} {device.driver}".strip() for device in snapshot.devices)
    versions = (" ".join(pair) for p in snapshot.processes for pair in p.versions.items())
    yield from filter(None, dict.fromkeys([*drivers, *versions]))


def _bounds(verdict: Verdict | None) -> Iterator[str]:
    """The verdict as a bar, the largest share first."""
    if verdict and verdict.unexplained <= MAX_UNEXPLAINED:
        for bound, part in parts(verdict).items():
            if part > 0:
                label = escape(f"{bound_label(bound)} {share(part, 1)}")
                style = f"--part:{100 * part:.2f};--fill:var(--{bound})"
                yield f'<li style="{style}" title="{label}">{label}</li>'


def cuts(snapshot: Snapshot) -> Iterator[str]:
    """What the timeline lacks."""
    if snapshot.processes[1:]:
        yield from family.lacks(snapshot)
        return
    if caveat := notes.timeline_caveat(snapshot):
        yield caveat
    timeline = snapshot.timeline
    for noun, kept, dropped in (
        ("block", len(timeline.blocks), timeline.dropped_blocks),
        ("wait", len(timeline.waits), timeline.dropped_waits),
    ):
        if kept and dropped:
            yield f"The timeline has the latest {kept:,} of {count(kept + dropped, noun)}."
