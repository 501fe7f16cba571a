"""Commands that were ready, but started only once their device had run others.

Those others may have been enqueued later, or before the timeline's cut. So the graph has no node to
follow, and the delay becomes a step of its own, which shrinks with them.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

from benchlib.analysis.operations import operations
from benchlib.model.account import Operation
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Command

MAX_OTHERS = 1_000


def ran_before(
    timeline: tuple[Command, ...], late: Command, ns: int
) -> Iterator[tuple[Command, int]]:
    """The commands that ran on its device in the `ns` before its start, and for how long."""
    until = late.start_ns or 0
    at = bisect_left(timeline, (late.device, until), key=attrgetter("device", "start_ns"))
    since = until - ns
    for other in reversed(timeline[max(at - MAX_OTHERS, 0) : at]):
        if other.device != late.device or until <= since:
            break
        start = max(other.start_ns or 0, since)
        if (overlap_ns := min(other.end_ns or 0, until) - start) > 0:
            yield other, overlap_ns
            until = start


def costliest_cut(snapshot: Snapshot) -> tuple[Operation, int] | None:
    """The operation that most of the cut commands' time went to, and all of that time."""
    if not snapshot.timeline.dropped_commands:
        return None
    kept = Counter[str]()
    for command in snapshot.timeline.commands:
        kept[command.name] += command.duration_ns
    cut = {op: op.device_ns - kept[op.name] for op in operations(snapshot)}
    return (max(cut, key=cut.__getitem__), sum(cut.values())) if cut else None
