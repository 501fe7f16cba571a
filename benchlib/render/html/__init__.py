"""The report: one HTML file that holds its data, its script and its styles."""

from __future__ import annotations

import hashlib
import json
import zlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

from benchlib.analysis.advisor.ranking import assess
from benchlib.analysis.operations import operations
from benchlib.model.names import Names
from benchlib.model.redaction import anonymous
from benchlib.model.snapshot import Snapshot
from benchlib.render.colours import GREY, looks
from benchlib.render.html import charts, spans, tables
from benchlib.render.html.summary import summary
from benchlib.render.html.targets import target
from benchlib.render.notes import notes
from benchlib.render.text import visible
from benchlib.runtime.background import no_collection

_SCRIPTS = (
    *("common", "tooltip", "spans", "rows", "describe", "choice", "links", "summary"),
    *("tree", "tabs", "flame", "bars", "roofline"),
    *("paint", "gestures", "timeline", "legend", "main"),
)
_STYLES = ("page", "tables", "charts", "change")


@no_collection()
def page(snapshot: Snapshot, source: bool = True) -> str:
    """The page's HTML. Without `source`, it holds no code, arguments or data, and reads no file."""
    snapshot = snapshot if source else anonymous(snapshot)
    assessment = assess(snapshot)
    timeline = spans.timeline(snapshot, assessment)  # First, since the notes tell of its faults.
    said, found = notes(snapshot, assessment), tables.tables(snapshot, source)
    data = {
        "elapsedNs": snapshot.elapsed_ns,
        "processes": len(snapshot.processes),
        "targets": [target(snapshot, note) for note in said],
        "tables": tables.encode(found, snapshot, source),
        "histograms": charts.histograms(operations(snapshot)),
        "nextSteps": charts.next_steps(snapshot, operations(snapshot)),
        "series": charts.series(snapshot),
        "roofline": charts.roofline(snapshot, found.get("work")),
    }
    return document(summary(snapshot, assessment.verdict, said), data, timeline, [snapshot])


def document(
    parts: dict[str, str], data: dict[str, Any], timeline: object, runs: Sequence[Snapshot]
) -> str:
    """page.html with these parts, and none of the others. The script shows what `data` has."""
    names, costs = Names(runs[-1]), [op for run in runs for op in operations(run)]
    # A `Source` becomes a short `file:line`, by which the parts of the page find each other.
    encode = json.JSONEncoder(
        default=lambda at: visible(f"{names.file(at.file)}:{at.line}"),
        separators=(",", ":"),
        ensure_ascii=False,
    ).encode
    data = data | {
        "colours": [(visible(name), *look) for name, look in looks(costs).items()],
        "grey": GREY,
        "timeline": b64encode(zlib.compress(encode(timeline).encode(), level=4)).decode(),
    }
    return assembled("page", defaultdict(str, parts), data, encode=encode)


def assembled(
    name: str,
    parts: Mapping[str, str],
    data: object,
    scripts: Sequence[str] = _SCRIPTS,
    styles: Sequence[str] = _STYLES,
    encode: Callable[[object], str] = json.dumps,
) -> str:
    """The template of that name, with its `parts` of markup and all that it needs."""
    script = "\n".join(['"use strict";', *(_asset(f"{each}.js") for each in scripts)])
    return Template(_asset(f"{name}.html")).substitute(
        parts,
        style="\n".join(_asset(f"{each}.css") for each in styles),
        # With any "<" left in it, a name could end the element or open a comment.
        data=encode(data).replace("<", r"\u003c"),
        script=script,
        digest=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
