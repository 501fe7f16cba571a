"""The report: one HTML file that holds its data, its script and its styles."""

from __future__ import annotations

import base64
import hashlib
import json
from importlib.resources import files
from string import Template

from benchlib.analysis.advisor.ranking import assess
from benchlib.model.snapshot import Snapshot
from benchlib.render.html.data import data
from benchlib.render.html.summary import summary
from benchlib.render.notes import notes
from benchlib.runtime.background import no_collection

_SCRIPTS = (
    *("common", "tooltip", "spans", "rows", "describe", "choice", "links", "summary"),
    *("tree", "tabs", "syntax", "listing", "flame", "waits", "series", "histograms", "roofline"),
    *("paint", "gestures", "timeline", "legend", "main"),
)
_STYLES = ("page", "tables", "charts")


def page(snapshot: Snapshot, source: bool = True) -> str:
    """The page's HTML. Without `source`, it holds none of the program's text and reads no file."""
    with no_collection():
        assessment = assess(snapshot)
        said = notes(snapshot, assessment)
        values = data(snapshot, assessment, said, source)
    embedded = json.dumps(values, separators=(",", ":"), ensure_ascii=False)
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    return Template(_asset("page.html")).substitute(
        summary(snapshot, assessment.verdict, said),
        style="\n".join(_asset(f"{name}.css") for name in _STYLES),
        # With any "<" left in it, a name could end the element or open a comment.
        data=embedded.replace("<", r"\u003c"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
