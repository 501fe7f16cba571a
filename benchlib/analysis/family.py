"""What a process keeps of its timeline's analysis, for the report of its family."""

from __future__ import annotations

import attrs

from benchlib.analysis.critical_path import bounds, graph
from benchlib.model.snapshot import Snapshot


def ready_to_merge(snapshot: Snapshot) -> Snapshot:
    """A merge drops the timeline, so what follows from it goes into the process."""
    if not graph.has_graph(snapshot):
        return snapshot
    path = bounds.by_bound(bounds.on_path(graph.build(snapshot)), snapshot)
    return attrs.evolve(snapshot, processes=(attrs.evolve(snapshot.processes[0], bounds=path),))
