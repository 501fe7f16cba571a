"""Turns a recording into a `Snapshot`."""

from __future__ import annotations

import os
import platform
import sys
from collections import Counter
from operator import attrgetter

import attrs

from benchlib.accounts.calls import source_of
from benchlib.accounts.core import core
from benchlib.accounts.reading import Reading, read
from benchlib.accounts.series import window_for
from benchlib.accounts.stacks import Stacks
from benchlib.accounts.totals import AccountTotals
from benchlib.analysis.compare.merge import merge
from benchlib.intercept import fold_lock, stream
from benchlib.intercept.attach import sources_in_use
from benchlib.intercept.records import PACKED, Records
from benchlib.model import VERSION
from benchlib.model.account import Account, Operation, grow_tree
from benchlib.model.coverage import Coverage
from benchlib.model.device import Device
from benchlib.model.frozen import FrozenDict
from benchlib.model.paths import OTHER
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Timeline, pool_blames, pool_line_blames
from benchlib.recording import fold, freeze_calls, freeze_timeline, overhead, wiring
from benchlib.recording.devices import DeviceTotals
from benchlib.recording.freeze_totals import FrozenTotals, distribution, series
from benchlib.recording.mpi import MpiTime
from benchlib.recording.recording import Recording
from benchlib.recording.totals import AccountSums, Totals
from benchlib.runtime import compiled, lineage, threads
from benchlib.runtime.background import no_collection
from benchlib.runtime.originals import now_ns, time
from benchlib.runtime.ranks import rank

_CLOCK_SAMPLES = 32
"""Without the timeline, this many commands of as many groups from each end check a clock."""
_UNSETTLED_NS = 10**9
"""A checkpoint leaves the latest second unswept, for calls that are under way and for `track`."""
_NO_SUMS = AccountSums()


def freeze(stacks: Stacks, timeline: bool, settle: bool = False) -> Snapshot:
    def collect_and_copy() -> _RecordingCopy:
        return _RecordingCopy(stacks, stream.take_and_read(pending=True), timeline, settle)

    with no_collection():
        copy = fold_lock.run_locked(collect_and_copy) or _RecordingCopy(stacks, [], timeline, False)
        snapshot = copy.mpi.added_to(copy.snapshot())
    stream.deliver()
    return snapshot


def checkpoint(stacks: Stacks) -> Snapshot:
    """The totals so far, without a call that could wait for a device."""
    return freeze(stacks, timeline=False, settle=True)


def with_workers(own: Snapshot | None, recording: Recording) -> Snapshot:
    workers = list(recording.workers.values())
    return Snapshot() if own is None else merge([own, *workers]) if workers else own


class _RecordingCopy:
    """A recording's state, copied under the fold lock. `snapshot` does the rest without it."""

    def __init__(
        self, stacks: Stacks, unfinished: list[Records], timeline: bool, settle: bool
    ) -> None:
        self.timeline = timeline
        self.reading = read(stacks)
        self.recording: Recording = self.reading.tree.recording
        self.self_ns, self.cpu_ns = self.reading.self_ns(), self.reading.cpu_ns()
        self.nested_ns = self.reading.nested_ns()
        self.window_ns = window_for(max(self.reading.now - self.reading.tree.started, 0))
        self.per_call_ns = overhead.per_call_ns(self.reading.tree)
        self.mpi = MpiTime(self.reading.tree)
        now = self.now = self.reading.now if self.reading.tree.real_time else now_ns()
        groups = [
            group
            for records in unfinished
            for recording, group in fold.groups_of(_until(records, now))
            if recording is self.recording
        ]
        so_far = Totals()
        for group in groups:
            so_far.add(group)

        activity = fold.activity_of(self.recording)
        operations = activity.operations([g for g in groups if g.site.type and g.queue])
        window_ns = window_for(now - self.recording.started_ns)
        self.totals = FrozenTotals(activity.totals, so_far, operations, window_ns)
        if settle:
            activity.sweep_before(fold.oldest_call(unfinished, now) - _UNSETTLED_NS)
        self.unswept = activity.unswept()
        self.devices = [attrs.evolve(device) for device in activity.devices.all]
        self.pooled_queues = activity.devices.pooled_queues

        window = activity.window
        self.limit = window.limit if timeline else 0
        self.commands, self.waits, self.builds, self.objects = (
            lane.latest(self.limit)
            for lane in (window.commands, window.waits, window.builds, window.objects)
        )
        self.clock_samples = window.commands.ends(window.limit, _CLOCK_SAMPLES)
        self.samples = freeze_calls.FrozenSamples(self.recording)
        self.repeated = {p for build in activity.totals.builds.values() for p in build.repeated}
        self.launches = dict(activity.totals.launches)
        self.wait_count = activity.totals.wait_count

    def snapshot(self) -> Snapshot:
        tree = self.reading.tree
        accounts = grow_tree(self.mpi.bill(map(self._account, list(tree.accounts.values()))))
        operations = [operation for account in accounts for operation in account.operations]
        left_out = Counter(
            blocks=tree.pooled_blocks,
            commands=sum(op.count for op in operations if op.name == OTHER),
            queues=self.pooled_queues,
            stretches=self.recording.stretches_off,
        )
        costs = [*self.totals.costs, *self.mpi.costs()]
        calls, lines = self.samples.calls_and_lines(costs, accounts)
        return Snapshot(
            processes=(_process(self.recording, self.reading),),
            accounts=accounts,
            devices=tuple(map(self._device, self.devices)),
            blames=pool_blames(self.totals.blames),
            line_blames=pool_line_blames(self.totals.blames),
            calls=calls,
            lines=lines,
            builds=self.totals.builds,
            left_out=FrozenDict(+left_out),
            timeline=self._timeline(sum(op.coverage.timed for op in operations)),
        )

    def _device(self, totals: DeviceTotals) -> Device:
        if self.timeline:
            device = freeze_timeline.device(self.recording, totals, self.commands)
        else:
            device = freeze_timeline.device(
                self.recording, totals, self.clock_samples, most=_CLOCK_SAMPLES
            )
        return totals.busy.including(totals.timed_among(self.unswept)).sweep.describe(device)

    def _account(self, totals: AccountTotals) -> Account:
        options, figures = self.recording.options, self.totals.accounts.get(totals, _NO_SUMS)
        self_ns = self.self_ns[totals]
        if totals.tree.has_tasks:  # It may have waited while a task's block had stopped its clock.
            self_ns = max(self_ns, figures.wait_ns)
        wait_ns = min(figures.wait_ns, self_ns)
        operations = tuple(sorted(self.totals.operations[totals], key=attrgetter("name", "kind")))
        coverage = _coverage(figures, operations)
        spans = distribution(totals.spans)
        calls = figures.waits + figures.object_calls + coverage.total
        device_ns = sum(operation.device_ns for operation in operations)
        return Account(
            totals.path,
            calls=totals.calls + self.reading.carried_over[totals],
            errors=totals.errors,
            self_ns=self_ns,
            total_ns=self_ns,  # Like the other sums over the subtree, right only for a leaf.
            device_total_ns=device_ns,
            commands_total=coverage.commands,
            spans=spans,
            waits=figures.waits,
            wait_ns=wait_ns,
            builds=figures.builds,
            build_ns=min(figures.build_ns, self_ns - wait_ns),
            cpu_ns=self.cpu_ns[totals] if options.cpu else None,
            overhead_ns=min(overhead.blocks_ns(totals) + calls * self.per_call_ns, self_ns),
            operations=operations,
            coverage=coverage,
            flops=totals.flops,
            nbytes=totals.nbytes,
            allocated_bytes=figures.allocated_bytes if options.memory else None,
            source=totals.source and source_of(totals.source),
            unexplained_ns=figures.unexplained_ns,
            host_copies=figures.host_copies,
            host_copy_ns=figures.host_copy_ns,
            host_copy_bytes=figures.host_copy_bytes,
            series=series(totals.windows_of(spans.count, spans.total_ns), self.window_ns),
            nested_ns=FrozenDict(sorted(self.nested_ns.get(totals, {}).items())),
        )

    def _timeline(self, timed: int) -> Timeline:
        recording, reading, kept = self.recording, self.reading, Timeline()
        if self.timeline:
            limit = self.limit
            ran = [group for group in self.commands if group.is_timed]
            markers = [group for group in self.commands if group.site.outcome == "sync"]
            commands = freeze_timeline.commands(recording, ran, limit, self.launches)
            commands.sort(key=attrgetter("start_ns"))
            commands.sort(key=attrgetter("device"))
            kept = Timeline(
                commands=tuple(commands),
                blocks=freeze_timeline.blocks(reading, limit),
                waits=freeze_timeline.waits(recording, self.waits, limit),
                markers=tuple(freeze_timeline.commands(recording, markers, limit, {})),
                builds=freeze_timeline.builds(recording, self.builds, limit, self.repeated),
                objects=freeze_timeline.objects(recording, self.objects, limit),
                call_overhead_ns=self.per_call_ns,
                joins=recording.sleeps.freeze(recording.started_ns, self.now),
            )
        ended = sum(totals.ended for totals in list(reading.tree.accounts.values()))
        return attrs.evolve(
            kept,
            dropped_commands=max(timed - len(kept.commands), 0),
            dropped_blocks=max(ended + len(reading.open_blocks) - len(kept.blocks), 0),
            dropped_waits=max(self.wait_count - len(kept.waits), 0),
        )


def _coverage(sums: AccountSums, operations: tuple[Operation, ...]) -> Coverage:
    """An account's coverage. A command that is in no operation was lost to Ctrl-C or a fault."""
    parts = [operation.coverage for operation in operations]
    if (lost := sums.commands - sum(part.commands for part in parts)) > 0:
        parts.append(
            Coverage(interrupted=lost - sums.internal_error, internal_error=sums.internal_error)
        )
    return parts[0] if len(parts) == 1 else Coverage.sum(parts)


def _until(records: Records, now: int) -> Records:
    """The records, with a wait or build that is going on cut off at `now`."""
    site = records.site
    if not (site.blocking or site.kind == "build") or (site.kind, site.name) == ("wait", "poll"):
        return records
    rows = (PACKED.pack(*record._replace(returned=now)) for record in records)
    return Records(site, rows, records.details)


def _process(recording: Recording, reading: Reading) -> Process:
    versions = {"python": platform.python_version(), "benchlib": VERSION}
    if version := getattr(sys.modules.get("pyopencl"), "VERSION_TEXT", None):
        versions["pyopencl"] = version
    seconds, microseconds = divmod(int(recording.date * 1e6), 1_000_000)
    return Process(
        recording.id,
        host=platform.node(),
        pid=os.getpid(),
        rank=rank(),
        argv=tuple(map(str, getattr(sys, "argv", ()))),
        started=time.strftime(f"%Y-%m-%dT%H:%M:%S.{microseconds:06}+00:00", time.gmtime(seconds)),
        elapsed_ns=max(reading.now - reading.tree.started, 0),
        versions=FrozenDict(versions),
        peak_bytes=FrozenDict({"device": recording.peak_bytes} if recording.options.memory else {}),
        thread=threads.main.ident,
        sources=sources_in_use() if wiring.attached else (),
        compiled=core is not None,
        sampled_without_gil=bool(recording.samples and recording.samples.without_gil),
        why_uncompiled=compiled.obstacle(),
        system_ns=max(round((os.times().system - recording.system_s_before) * 1e9), 0),
        name=lineage.process_name(),
        parent_pid=lineage.parent_pid(),
        idle_ns=recording.sleeps.idle_ns,
    )
