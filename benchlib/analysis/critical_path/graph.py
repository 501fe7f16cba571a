"""A run as a graph: what had to happen before what, and how long each step took.

A node is a moment: a call, the end of a command, the end of a wait. It comes as soon as all its
edges allow. The edge that decided a moment in the real run has its true length, so a replay with
no change gives the run back. Any other has the length that is usual for its kind.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import attrs

from benchlib.analysis.critical_path.builder import Builder
from benchlib.analysis.critical_path.draft import Edge
from benchlib.analysis.critical_path.queues import BLOCKED_CALL_NS
from benchlib.analysis.critical_path.subjects import Subject
from benchlib.analysis.latest import remembering_the_latest
from benchlib.model.snapshot import Snapshot
from benchlib.runtime.background import no_collection

__all__ = ["BLOCKED_CALL_NS", "Edge", "Graph", "Subject", "build", "has_graph", "kept_since"]


@attrs.frozen
class Graph:
    moments: list[int]
    """When each node came. The first is the start, and the last the end."""
    edges: list[Edge]
    """In an order in which they can be replayed."""
    deciding: list[int]
    """For each node, the index of the edge that decided it."""
    subjects: list[Subject]
    awaiting: list[int]
    """The indices of the edges from a command to the end of a wait."""
    edges_of_command: dict[int, list[int]]
    """By a command's id, the indices of the edges that lead to its end."""
    call_of_command: dict[int, int]
    """By a command's id, the node at which it was called."""
    edges_of_wait: list[list[int]]
    """For each of the timeline's waits, the indices of the edges that lead to its end."""
    path_ns: list[int] = attrs.field(init=False)
    """For each subject, its time on the critical path."""

    @path_ns.default
    def _sum_up_path(self) -> list[int]:
        times = [0] * len(self.subjects)
        for _, _, lag_ns, of_lag, work_ns, of_work in self.critical_path():
            times[of_lag] += lag_ns
            times[of_work] += work_ns
        return times

    def critical_path(self) -> Iterator[Edge]:
        """From the end backwards."""
        node = len(self.moments) - 1
        while node:
            yield (edge := self.edges[self.deciding[node]])
            node = edge[0]

    def lengths(self, scale: Callable[[Subject], float]) -> list[float]:
        factors = list(map(scale, self.subjects))
        return [
            lag_ns * factors[of_lag] + work_ns * factors[of_work]
            for _, _, lag_ns, of_lag, work_ns, of_work in self.edges
        ]

    def replay(self, lengths: Sequence[float]) -> int:
        """When the run would end. An edge of length minus infinity is as good as gone."""
        moments: list[float] = [self.moments[0]] * len(self.moments)
        for (before, node, _, _, _, _), length in zip(self.edges, lengths, strict=True):
            if (reached := moments[before] + length) > moments[node]:
                moments[node] = reached
        return round(moments[-1])


def has_graph(snapshot: Snapshot) -> bool:
    timeline = snapshot.timeline
    kept = bool(timeline.commands or not snapshot.coverage.timed)
    kept &= bool(timeline.waits or not timeline.dropped_waits)
    aligned = all(snapshot.devices[i].clock for i in {c.device for c in timeline.commands})
    return len(snapshot.processes) == 1 and bool(snapshot.elapsed_ns) and kept and aligned


@remembering_the_latest
def build(snapshot: Snapshot) -> Graph:
    """Of the part of the run that the timeline covers."""
    with no_collection():
        builder = Builder(snapshot, kept_since(snapshot))
        builder.run()
    return Graph(
        builder.draft.moments,
        builder.draft.edges,
        builder.draft.deciding,
        builder.subjects.all,
        builder.awaiting,
        builder.edges_of_command,
        builder.call_of_command,
        builder.edges_of_wait,
    )


def kept_since(snapshot: Snapshot) -> int:
    """The moment from which the timeline has every command and wait."""
    timeline, since = snapshot.timeline, 0
    if timeline.dropped_commands:
        since = min((c.called_ns for c in timeline.commands if c.called_ns), default=0)
    if timeline.dropped_waits and timeline.waits:
        since = max(since, timeline.waits[0].start_ns)
    return since
