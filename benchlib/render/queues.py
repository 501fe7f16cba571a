"""The `queues` view: cf4ocl's summary of aggregates, overlaps and durations."""

from __future__ import annotations

from collections.abc import Iterable

from benchlib.analysis.queues import Aggregate, Overlap, durations
from benchlib.model.snapshot import Snapshot
from benchlib.render.screen import PLAIN, Screen
from benchlib.render.text import visible
from benchlib.render.units import duration, share


def view(
    snapshot: Snapshot,
    aggregates: Iterable[Aggregate],
    overlaps: Iterable[Overlap] | None,
    screen: Screen = PLAIN,
) -> list[str]:
    """The caller sorts the two tables."""
    totals = durations(snapshot)
    named = [
        (visible(a.name), f"{a.count:,}", duration(a.time_ns), share(a.share, 1))
        for a in aggregates
    ]
    pairs = [(visible(" + ".join(o.names)), duration(o.duration_ns)) for o in overlaps or ()]
    if pairs:
        overlapping = screen.table([("overlap", "time"), *pairs])
    elif overlaps is None:
        overlapping = ["Overlaps are unknown: the commands have no stamps."]
    else:
        overlapping = ["No commands overlapped."]

    bound = "" if totals.exact else "≥"
    figures = [
        ("summed device time", duration(totals.sum_ns)),
        ("effective device time", bound + duration(totals.effective_ns)),
        ("elapsed", duration(totals.elapsed_ns)),
        ("  on the device", bound + share(totals.device_share, 1)),
        ("  on the host alone", share(totals.host_share, 1)),
    ]
    table = [*screen.table([("command", "count", "time", "share"), *named]), ""] if named else []
    return [*table, *overlapping, "", *screen.table(figures)]
