"""The snapshots of several processes as one."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from operator import attrgetter

import attrs

from benchlib.analysis.critical_path.bounds import estimate
from benchlib.model.account import Account, grow_tree, known_sum, pool
from benchlib.model.calls import Call, Line, pool_calls, pool_lines
from benchlib.model.coverage import Coverage
from benchlib.model.device import Device
from benchlib.model.distribution import Distribution
from benchlib.model.errors import BenchlibError
from benchlib.model.frozen import FrozenDict
from benchlib.model.mpi import Mpi, pool_mpi
from benchlib.model.process import Build, Process
from benchlib.model.series import Series
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Blame, LineBlame, Timeline, pool_blames, pool_line_blames

BATCH = 32
"""Snapshots whose accounts are summed in one go, which is much faster than pair by pair."""

_SUMMED = (
    *("calls", "errors", "self_ns", "waits", "wait_ns", "builds", "build_ns", "cpu_ns"),
    *("overhead_ns", "flops", "nbytes", "allocated_bytes", "unexplained_ns"),
    *("host_copies", "host_copy_ns", "host_copy_bytes", "mpi_ns"),
)


def merge(snapshots: Iterable[Snapshot]) -> Snapshot:
    """Add up the snapshots of different recordings. Order and grouping make no difference.

    The result keeps every total and each process's identity, but no timeline, so a generator of
    snapshots is merged in little memory. A single snapshot is returned as it is.
    """
    merger, only, number = Merger(), None, 0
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
        del snapshot
    return merger.result() if only is None else only


@attrs.define
class Merger:
    """Running totals. The time is in proportion to the snapshots, and the memory to a few."""

    origins: dict[str, str] = attrs.Factory(dict)
    """Where each recording came from, by its id."""
    _processes: list[Process] = attrs.Factory(list)
    _devices: list[Device] = attrs.Factory(list)
    _accounts: defaultdict[str, list[Account]] = attrs.Factory(lambda: defaultdict(list))
    _builds: dict[str, Build] = attrs.Factory(dict)
    _blames: list[Blame] = attrs.Factory(list)
    _line_blames: list[LineBlame] = attrs.Factory(list)
    _calls: list[Call] = attrs.Factory(list)
    _lines: list[Line] = attrs.Factory(list)
    _mpi: list[Mpi] = attrs.Factory(list)
    _unsummed: int = 0
    _left_out: Counter[str] = attrs.Factory(Counter)
    _timeline: Timeline = Timeline()

    def add(
        self, snapshot: Snapshot, came_from: str | Mapping[str, str], file: str | None = None
    ) -> None:
        """An error names where it came from: one place, or the `origins` of another merger."""
        for process in snapshot.processes:
            origin = came_from if isinstance(came_from, str) else came_from[process.id]
            if process.id in self.origins:
                raise BenchlibError(
                    f"{self.origins[process.id]} and {origin} hold the same recording "
                    f"({process.id}), which would be counted twice. Leave out the earlier one."
                )
            self.origins[process.id] = origin
        self._processes += _with_totals(snapshot, file)
        self._devices += map(_without_alignment, snapshot.devices)
        for account in snapshot.accounts:
            self._accounts[account.path].append(account)
        for build in snapshot.builds:
            earlier = self._builds.get(build.digest)
            self._builds[build.digest] = _add_builds(earlier, build) if earlier else build
        self._blames += snapshot.blames
        self._line_blames += snapshot.line_blames
        self._calls += snapshot.calls
        self._lines += snapshot.lines
        self._mpi.append(snapshot.mpi)
        self._left_out.update(snapshot.left_out)
        self._timeline = _drop(self._timeline, snapshot.timeline)
        self._unsummed += 1
        if self._unsummed >= BATCH:
            self._sum_up()

    def _sum_up(self) -> None:
        for same in self._accounts.values():
            same[:] = [_total(same)]
        self._blames[:] = pool_blames(self._blames)
        self._line_blames[:] = pool_line_blames(self._line_blames)
        self._calls[:], self._lines[:] = pool_calls(self._calls), pool_lines(self._lines)
        self._mpi[:] = [pool_mpi(self._mpi)]
        self._unsummed = 0

    def result(self) -> Snapshot:
        processes = sorted(self._processes, key=_order)
        place = {process.id: index for index, process in enumerate(processes)}
        self._sum_up()
        return Snapshot(
            processes=tuple(processes),
            accounts=grow_tree(account for (account,) in self._accounts.values()),
            devices=tuple(sorted(self._devices, key=lambda d: place.get(d.process, len(place)))),
            blames=tuple(self._blames),
            builds=tuple(sorted(self._builds.values(), key=lambda b: (-b.total_ns, b.digest))),
            left_out=FrozenDict(sorted(self._left_out.items())),
            timeline=self._timeline,
            calls=tuple(self._calls),
            lines=tuple(self._lines),
            line_blames=tuple(self._line_blames),
            mpi=self._mpi[0],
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
    return (attrs.evolve(process, totals=FrozenDict(totals), bounds=bounds),)


@lru_cache(maxsize=10_000)
def _shared(account: str, name: str) -> tuple[str, str]:
    """One copy of each key for all processes."""
    return account, name


def _without_alignment(device: Device) -> Device:
    """No stamp is left to convert, but a clock's wrong rate still qualifies the totals."""
    if device.clock is None:
        return device
    return attrs.evolve(device, clock=attrs.evolve(device.clock, points=device.clock.points[:1]))


def _drop(dropped: Timeline, more: Timeline) -> Timeline:
    return Timeline(
        dropped_commands=dropped.dropped_commands + more.dropped_commands + len(more.commands),
        dropped_blocks=dropped.dropped_blocks + more.dropped_blocks + len(more.blocks),
        dropped_waits=dropped.dropped_waits + more.dropped_waits + len(more.waits),
    )


def _total(same: list[Account]) -> Account:
    """Subtree totals are left to `grow_tree`."""
    nested_ns = Counter[str]()
    for account in same:
        nested_ns.update(account.nested_ns)
    return Account(
        same[0].path,
        spans=Distribution.sum(account.spans for account in same),
        operations=pool(operation for account in same for operation in account.operations),
        coverage=Coverage.sum(account.coverage for account in same),
        source=min((account.source for account in same if account.source), default=None),
        series=Series.sum(account.series for account in same),
        nested_ns=FrozenDict(sorted(nested_ns.items())),
        **{name: known_sum(map(attrgetter(name), same)) for name in _SUMMED},  # type: ignore[arg-type]
    )


def _add_builds(a: Build, b: Build) -> Build:
    return Build(
        a.digest,
        kernels=max(a.kernels, b.kernels),
        count=a.count + b.count,
        total_ns=a.total_ns + b.total_ns,
        repeats=a.repeats + b.repeats,
        repeat_ns=a.repeat_ns + b.repeat_ns,
        source=min(filter(None, (a.source, b.source)), default=None),
    )
