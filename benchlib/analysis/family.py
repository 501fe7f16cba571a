"""What a process keeps of its timeline's analysis, for the report of its family."""

from __future__ import annotations

import attrs

from benchlib.analysis.advice import ranking
from benchlib.analysis.critical_path import bounds, graph
from benchlib.model.snapshot import Snapshot
from benchlib.runtime.faults import tell


def ready_to_merge(snapshot: Snapshot) -> Snapshot:
    """A merge drops the timeline, so what follows from it goes into the process."""
    if not graph.has_graph(snapshot):
        return snapshot
    try:
        path = bounds.by_bound(bounds.on_path(graph.build(snapshot)), snapshot)
        advice = tuple(ranking.advice(snapshot))
    except Exception as error:  # The figures are worth saving without it.
        tell(f"the run is saved without advice, after {type(error).__name__}: {error}")
        return snapshot
    process = attrs.evolve(snapshot.processes[0], bounds=path, advice=advice)
    return attrs.evolve(snapshot, processes=(process,))
