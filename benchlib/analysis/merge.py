"""The snapshots of several processes as one."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable

import attrs

from benchlib.model.account import Account, add_known, grow_tree, pool
from benchlib.model.device import Device
from benchlib.model.errors import BenchlibError
from benchlib.model.frozen import FrozenDict
from benchlib.model.process import Build, Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import Blame, Timeline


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
    """Running totals. Adding a snapshot takes time in proportion to that snapshot alone."""

    origins: dict[str, str] = attrs.Factory(dict)
    """Where each recording came from, by its id."""
    _processes: list[Process] = attrs.Factory(list)
    _devices: list[Device] = attrs.Factory(list)
    _accounts: dict[str, Account] = attrs.Factory(dict)
    _builds: dict[str, Build] = attrs.Factory(dict)
    _blames: Counter[tuple[str, str, str, bool]] = attrs.Factory(Counter)
    _left_out: Counter[str] = attrs.Factory(Counter)
    _timeline: Timeline = Timeline()

    def add(self, snapshot: Snapshot, origin: str) -> None:
        """Take in a snapshot, which an error will call `origin`."""
        for process in snapshot.processes:
            if process.id in self.origins:
                raise BenchlibError(
                    f"{self.origins[process.id]} and {origin} hold the same recording "
                    f"({process.id}), which would be counted twice. Leave out the earlier one."
                )
            self.origins[process.id] = origin
        self._processes += _with_totals(snapshot)
        self._devices += map(_without_alignment, snapshot.devices)
        for account in snapshot.accounts:
            known = self._accounts.get(account.path)
            self._accounts[account.path] = _add_accounts(known, account) if known else account
        for build in snapshot.builds:
            earlier = self._builds.get(build.digest)
            self._builds[build.digest] = _add_builds(earlier, build) if earlier else build
        for blame in snapshot.blames:
            key = blame.account, blame.name, blame.enqueued_in, blame.warmup
            self._blames[key] += blame.wait_ns
        self._left_out.update(snapshot.left_out)
        self._timeline = _drop(self._timeline, snapshot.timeline)

    def result(self) -> Snapshot:
        processes = sorted(self._processes, key=_order)
        place = {process.id: index for index, process in enumerate(processes)}
        blames = sorted(self._blames.items(), key=lambda item: (-item[1], item[0]))
        return Snapshot(
            processes=tuple(processes),
            accounts=grow_tree(self._accounts.values()),
            devices=tuple(sorted(self._devices, key=lambda d: place.get(d.process, len(place)))),
            blames=tuple(Blame(*key, wait_ns) for key, wait_ns in blames),
            builds=tuple(sorted(self._builds.values(), key=lambda b: (-b.total_ns, b.digest))),
            left_out=FrozenDict(sorted(self._left_out.items())),
            timeline=self._timeline,
        )


def _order(process: Process) -> tuple[object, ...]:
    return process.rank is None, process.rank or 0, process.host, process.pid or 0, process.id


def _with_totals(snapshot: Snapshot) -> tuple[Process, ...]:
    if len(snapshot.processes) != 1:
        return snapshot.processes
    # Interned, so that a thousand ranks share one copy of each path.
    totals = {sys.intern(a.path): (a.total_ns, a.device_total_ns) for a in snapshot.accounts}
    return (attrs.evolve(snapshot.processes[0], totals=FrozenDict(totals)),)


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


def _add_accounts(a: Account, b: Account) -> Account:
    """Subtree totals are left to `grow_tree`."""
    return Account(
        a.path,
        calls=a.calls + b.calls,
        errors=a.errors + b.errors,
        self_ns=add_known(a.self_ns, b.self_ns),
        spans=a.spans + b.spans,
        waits=a.waits + b.waits,
        wait_ns=add_known(a.wait_ns, b.wait_ns),
        builds=a.builds + b.builds,
        build_ns=add_known(a.build_ns, b.build_ns),
        cpu_ns=add_known(a.cpu_ns, b.cpu_ns),
        overhead_ns=a.overhead_ns + b.overhead_ns,
        operations=pool(a.operations + b.operations),
        coverage=a.coverage + b.coverage,
        flops=a.flops + b.flops,
        nbytes=a.nbytes + b.nbytes,
        allocated_bytes=add_known(a.allocated_bytes, b.allocated_bytes),
        source=_either(a.source, b.source),
    )


def _add_builds(a: Build, b: Build) -> Build:
    return Build(
        a.digest,
        kernels=max(a.kernels, b.kernels),
        count=a.count + b.count,
        total_ns=a.total_ns + b.total_ns,
        repeats=a.repeats + b.repeats,
        repeat_ns=a.repeat_ns + b.repeat_ns,
        source=_either(a.source, b.source),
    )


def _either(a: Source | None, b: Source | None) -> Source | None:
    """The same one, whichever comes first."""
    return min(a, b) if a and b else a or b
