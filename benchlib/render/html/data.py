"""What the report's script draws from, as JSON values. All text in them is `visible`."""

from __future__ import annotations

from typing import Any

from benchlib.analysis.advisor.ranking import Assessment
from benchlib.analysis.operations import operations as all_operations
from benchlib.model.snapshot import Snapshot
from benchlib.render.html import charts, spans, tables
from benchlib.render.html.listing import listing
from benchlib.render.html.places import Places
from benchlib.render.html.targets import Targets
from benchlib.render.legend import GREY, colours, ink
from benchlib.render.notes import Note
from benchlib.render.text import visible


def data(
    snapshot: Snapshot, assessment: Assessment, said: list[Note], source: bool
) -> dict[str, Any]:
    operations = all_operations(snapshot)
    places, found = Places(snapshot), tables.tables(snapshot)
    targets = Targets(snapshot, found, places)
    return {
        "elapsedNs": snapshot.elapsed_ns,
        "processes": len(snapshot.processes),
        "colours": [(visible(name), c, ink(c)) for name, c in colours(operations).items()],
        "grey": (GREY, ink(GREY)),
        "targets": [targets.of(note) for note in said],
        "tables": tables.encode(found, snapshot, places, source),
        "listing": listing(snapshot, places) if source else None,
        "histograms": charts.histograms(operations),
        "series": charts.series(snapshot),
        "roofline": charts.roofline(snapshot, found.get("work")),
        "timeline": spans.timeline(snapshot, assessment, places),
    }
