"""The processes' own snapshots that a merge keeps for pictures, within a fixed size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TypeVar

import attrs

from benchlib.analysis.compare.spread import at_work_ns
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Timeline

T = TypeVar("T")

MAX_MEMBERS = 32
MAX_ITEMS = 100_000
"""Of each kind, in all the members' timelines together. One process keeps as many by default."""
_COUNTED = "commands", "blocks", "waits", "objects"


def members_of(snapshot: Snapshot) -> tuple[Snapshot, ...]:
    """A snapshot of one process is its own member."""
    return (snapshot,) if len(snapshot.processes) == 1 else snapshot.members


def foremost(processes: Sequence[Process], most: int = MAX_MEMBERS) -> list[Process]:
    """So many of the processes: parents first, and then the longest at work."""
    parents = {(process.host, process.parent_pid) for process in processes if process.parent_pid}
    ranked = sorted(processes, key=lambda p: ((p.host, p.pid) not in parents, -at_work_ns(p), p.id))
    return ranked[:most]


@attrs.define
class Members:
    """Keeps the foremost members of the snapshots that it is given."""

    _by_id: dict[str, Snapshot] = attrs.Factory(dict)

    def add(self, snapshot: Snapshot) -> None:
        """A later snapshot of a recording replaces the earlier one."""
        # Copies, so that `merge` holds none of the snapshots that it was given.
        found = self._by_id | {m.processes[0].id: attrs.evolve(m) for m in members_of(snapshot)}
        chosen = [found[p.id] for p in foremost([m.processes[0] for m in found.values()])]
        self._by_id, room = {}, MAX_ITEMS
        # Short timelines stay whole, and the long ones share the rest evenly.
        for done, member in enumerate(sorted(chosen, key=lambda m: _size(m.timeline))):
            if _size(member.timeline) > (share := room // (len(chosen) - done)):
                member = attrs.evolve(member, timeline=_latest(member.timeline, share))
            room -= _size(member.timeline)
            self._by_id[member.processes[0].id] = member

    def result(self) -> tuple[Snapshot, ...]:
        return tuple(self._by_id[id] for id in sorted(self._by_id))


def _size(timeline: Timeline) -> int:
    return max(len(getattr(timeline, name)) for name in (*_COUNTED, "in_mpi"))


def _latest(timeline: Timeline, most: int) -> Timeline:
    """What a recording with this limit would have kept."""

    def last(items: tuple[T, ...], moment: Callable[[T], int]) -> tuple[T, ...]:
        order = sorted(range(len(items)), key=lambda index: moment(items[index]))
        return tuple(items[index] for index in sorted(order[-most:]))

    return attrs.evolve(
        timeline,
        commands=last(timeline.commands, lambda command: command.called_ns or 0),
        blocks=last(timeline.blocks, attrgetter("end_ns")),
        **{
            name: getattr(timeline, name)[-most:]
            for name in ("waits", "markers", "builds", "objects", "in_mpi")
        },
        **{
            f"dropped_{name}": getattr(timeline, f"dropped_{name}")
            + len(getattr(timeline, name)[:-most])
            for name in _COUNTED
        },
    )
