"""A run as a graph: what had to happen before what, and how long each step took.

A node is a moment: a call, the end of a command, the end of a wait. It comes as soon as all its
edges allow. The edge that decided a moment in the real run has its true length, so a replay with
no change gives the run back. Any other has the length that is usual for its kind.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from benchlib.analysis.critical_path.builder import Builder
from benchlib.analysis.critical_path.draft import Cost
from benchlib.analysis.critical_path.queues import BLOCKED_CALL_NS
from benchlib.analysis.critical_path.subjects import Subject
from benchlib.analysis.latest import cache_latest
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Command, Wait
from benchlib.runtime.background import no_collection

__all__ = ["BLOCKED_CALL_NS", "Graph", "Subject", "build", "has_graph", "kept_since"]


@attrs.frozen
class Graph:
    """Nodes, edges and subjects are indices into its lists."""

    subjects: list[Subject]

    moments: list[int]
    """When each node came. The first is the start, and the last the end."""
    costs: list[Cost]
    deciding: list[int]
    """The edge that decided each node. The node's other edges follow that one."""

    befores: list[int]
    """The node from which each edge leads. Edges are in an order in which they can be replayed."""
    afters: list[int]
    lengths: list[int]

    # Nodes, by a command's id and by a wait's index in the timeline.
    call_of_command: dict[int | None, int]
    end_of_command: dict[int | None, int]
    start_of_wait: dict[int, int]
    end_of_wait: dict[int, int]
    edge_of_build: dict[Wait, int]

    fixed_until_ns: int
    """The end of the last sleep of unknown cause, or 0. No replay makes that come sooner."""

    path: list[int] = attrs.field(init=False)
    """The nodes of the critical path from the end backwards, without the start."""
    path_ns: dict[Subject, int] = attrs.field(init=False)
    """The time on it."""

    @path.default
    def _follow_path(self) -> list[int]:
        node, nodes, befores, deciding = len(self.moments) - 1, [], self.befores, self.deciding
        while node:
            nodes.append(node)
            node = befores[deciding[node]]
        return nodes

    @path_ns.default
    def _sum_up_path(self) -> dict[Subject, int]:
        times = [0] * len(self.subjects)
        for node in self.path:
            of_lag, work_ns, of_work = self.costs[node]
            times[of_lag] += self.lengths[self.deciding[node]] - work_ns
            times[of_work] += work_ns
        return {subject: ns for subject, ns in zip(self.subjects, times, strict=True) if ns}

    def edges_of_command(self, command: Command) -> range:
        """The edges that lead to its end, and to the end of its compiling at launch."""
        if (end := self.end_of_command.get(command.id)) is None:
            return range(0)
        return range(self.deciding[end - 1 if command.warmup_ns else end], self.deciding[end + 1])

    def edges_of_wait(self, wait: int) -> range:
        if (end := self.end_of_wait.get(wait)) is None:
            return range(0)
        return range(self.deciding[end], self.deciding[end + 1])

    def lag_ns(self, edge: int) -> int:
        _, work_ns, _ = self.costs[self.afters[edge]]
        return self.lengths[edge] - work_ns

    def covered(self, ns: int) -> int:
        """The graph's part of a sum over the whole run, which is taken to be spread evenly."""
        return ns * (self.moments[-1] - self.moments[0]) // self.moments[-1]

    def end_ns(self, lengths: Sequence[float]) -> int:
        """When the run would end with these lengths. Minus infinity takes an edge out."""
        moments = [float(self.moments[0])] * len(self.moments)
        for before, after, length in zip(self.befores, self.afters, lengths, strict=True):
            if (reached := moments[before] + length) > moments[after]:
                moments[after] = reached
        return round(moments[-1])


def has_graph(snapshot: Snapshot) -> bool:
    """Whether it is a run of one process, with a timeline whose times are on the host's clock."""
    timeline = snapshot.timeline
    if len(snapshot.processes) != 1 or snapshot.processes[0].thread is None:
        return False
    kept = bool(timeline.commands or not snapshot.coverage.timed)
    kept &= bool(timeline.waits or not timeline.dropped_waits)
    aligned = all(snapshot.devices[i].clock for i in {c.device for c in timeline.commands})
    return bool(snapshot.elapsed_ns) and kept and aligned


@cache_latest
def build(snapshot: Snapshot) -> Graph:
    """The graph of the part of the run that the timeline covers."""
    with no_collection():
        builder = Builder(snapshot, kept_since(snapshot))
        builder.run()
    draft = builder.draft
    return Graph(
        builder.subjects.all,
        draft.moments,
        draft.costs,
        draft.deciding,
        draft.befores,
        draft.afters,
        draft.lengths,
        builder.call_of_command,
        builder.end_of_command,
        builder.start_of_wait,
        builder.end_of_wait,
        builder.edge_of_build,
        builder.fixed_until_ns,
    )


def kept_since(snapshot: Snapshot) -> int:
    """The moment from which the timeline has every command and wait."""
    timeline, since = snapshot.timeline, 0
    if timeline.dropped_commands:
        since = min((c.called_ns for c in timeline.commands if c.called_ns), default=0)
    if timeline.dropped_waits and timeline.waits:
        since = max(since, timeline.waits[0].start_ns)
    return since
