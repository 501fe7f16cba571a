"""The snapshots of several processes as one."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import attrs

from benchlib.analysis.compare.members import Members
from benchlib.analysis.critical_path.bounds import estimate
from benchlib.analysis.trends import kept_by_merge
from benchlib.model.account import grow_tree, pool_accounts
from benchlib.model.calls import pool_calls, pool_lines
from benchlib.model.device import Device
from benchlib.model.errors import BenchlibError
from benchlib.model.frozen import FrozenDict
from benchlib.model.mpi import pool_mpi
from benchlib.model.process import Build, Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.sums import Adder, joined, least, pooling
from benchlib.model.timeline import Timeline, pool_blames, pool_line_blames

BATCH = 32
"""Snapshots that are summed in one go, which is much faster than pair by pair."""


def merge(snapshots: Iterable[Snapshot]) -> Snapshot:
    """Add up the snapshots of different recordings. Order and grouping make no difference.

    The result keeps every total and each process's identity, but timelines only in a few `members`,
    so a generator of snapshots is merged in bounded memory. A single one is returned as it is.
    """
    merger, members, only, number = Merger(), Members(), None, 0
    for snapshot in snapshots:
        number += 1  # noqa: SIM113 (enumerate would hold each snapshot while the next is loaded)
        if not isinstance(snapshot, Snapshot):
            raise TypeError(
                f"merge() takes an iterable of snapshots, not of {type(snapshot).__name__}. "
                "Read a file with benchlib.load()."
            )
        if snapshot.processes:
            only = None if merger.origins else snapshot
            merger.add(snapshot, f"snapshot {number}")
            members.add(snapshot)
        del snapshot
    return attrs.evolve(merger.result(), members=members.result()) if only is None else only


@attrs.define
class Merger:
    """Running totals. The time is in proportion to the snapshots, and the memory to a few."""

    origins: dict[str, str] = attrs.Factory(dict)
    """Where each recording came from, by its id."""
    _parts: list[Snapshot] = attrs.Factory(lambda: [Snapshot()])
    """The total so far, and then the snapshots that are not yet in it."""

    def add(
        self, snapshot: Snapshot, came_from: str | Mapping[str, str], file: str | None = None
    ) -> None:
        """Adds a snapshot. `came_from` names it in errors: one place, or a merger's `origins`."""
        for process in snapshot.processes:
            origin = came_from if isinstance(came_from, str) else came_from[process.id]
            if process.id in self.origins:
                raise BenchlibError(
                    f"{self.origins[process.id]} and {origin} hold the same recording "
                    f"({process.id}), which would be counted twice. Leave out the earlier one."
                )
            self.origins[process.id] = origin
        part = attrs.evolve(
            snapshot,
            processes=_with_totals(snapshot, file),
            devices=tuple(map(_without_alignment, snapshot.devices)),
            timeline=dropped([snapshot.timeline]),
            members=(),
        )
        self._parts.append(part)
        if len(self._parts) > BATCH:
            self._parts[:] = [_SNAPSHOTS.total(self._parts)]

    def result(self) -> Snapshot:
        total = _SNAPSHOTS.total(self._parts)
        processes = sorted(total.processes, key=_order)
        place = {process.id: index for index, process in enumerate(processes)}
        return attrs.evolve(
            total,
            processes=tuple(processes),
            accounts=grow_tree(total.accounts),
            devices=tuple(sorted(total.devices, key=lambda d: place.get(d.process, len(place)))),
            left_out=FrozenDict(sorted(total.left_out.items())),
        )


def _order(process: Process) -> tuple[object, ...]:
    return process.rank is None, process.rank or 0, process.host, process.pid or 0, process.id


def _with_totals(snapshot: Snapshot, file: str | None) -> tuple[Process, ...]:
    if len(snapshot.processes) != 1:
        return snapshot.processes
    # Interned, so that a thousand ranks share one copy of each path.
    totals = {sys.intern(a.path): (a.total_ns, a.device_total_ns) for a in snapshot.accounts}
    operations = Counter[tuple[str, str]]()
    for account in snapshot.accounts:
        for operation in account.operations:
            operations[_shared(account.path, operation.name)] += operation.device_ns
    (process,) = snapshot.processes
    bounds = process.bounds or estimate(snapshot)
    process = attrs.evolve(process, operation_totals=FrozenDict(operations), file=file)
    process = attrs.evolve(process, growing=kept_by_merge(snapshot))
    return (attrs.evolve(process, totals=FrozenDict(totals), bounds=bounds),)


@lru_cache(maxsize=10_000)
def _shared(account: str, name: str) -> tuple[str, str]:
    """One copy of each key for all processes."""
    return account, name


def _without_alignment(device: Device) -> Device:
    """The device with one point of its clock: no stamp is left, but a wrong rate still matters."""
    if device.clock is None:
        return device
    return attrs.evolve(device, clock=attrs.evolve(device.clock, points=device.clock.points[:1]))


def dropped(timelines: Sequence[Timeline]) -> Timeline:
    """An empty timeline, which counts all that these held or had dropped."""
    return Timeline(
        dropped_commands=sum(each.dropped_commands + len(each.commands) for each in timelines),
        dropped_blocks=sum(each.dropped_blocks + len(each.blocks) for each in timelines),
        dropped_waits=sum(each.dropped_waits + len(each.waits) for each in timelines),
    )


_BUILDS = Adder(Build, ("digest",), rank_by="total_ns", kernels=max, source=least, may_differ=any)
_SNAPSHOTS = Adder(
    Snapshot,
    processes=joined,
    accounts=pooling(pool_accounts),
    devices=joined,
    blames=pooling(pool_blames),
    builds=pooling(_BUILDS.pool),
    timeline=dropped,
    calls=pooling(pool_calls),
    lines=pooling(pool_lines),
    line_blames=pooling(pool_line_blames),
    mpi=pool_mpi,
    members=joined,
)
