"""What a process keeps of its timeline's analysis, for the report of its family."""

from __future__ import annotations

import attrs

from benchlib.analysis.advisor import ranking
from benchlib.analysis.critical_path import bounds, graph
from benchlib.model.snapshot import Snapshot


def ready_to_merge(snapshot: Snapshot) -> Snapshot:
    """Store the critical path and the advice in the process, since a merge drops the timeline."""
    if len(snapshot.processes) != 1:
        return snapshot
    found, process = ranking.assess(snapshot), snapshot.processes[0]
    with found.attempt("its critical path"):
        if graph.has_graph(snapshot):
            process = attrs.evolve(process, bounds=bounds.by_bound(snapshot))
    process = attrs.evolve(process, advice=found.changes, advice_faults=found.faults)
    return attrs.evolve(snapshot, processes=(process,))
