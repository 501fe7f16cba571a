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
from benchlib.capture import fold_lock, stream
from benchlib.capture.attach import sources_in_use
from benchlib.capture.records import PACKED, Records
from benchlib.model import VERSION
from benchlib.model.account import Account, grow_tree, pool
from benchlib.model.coverage import Coverage
from benchlib.model.device import Device
from benchlib.model.frozen import FrozenDict
from benchlib.model.paths import OTHER
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Timeline, pool_blames, pool_line_blames
from benchlib.recording import fold, freeze_calls, freeze_timeline, overhead, wiring
from benchlib.recording.freeze_totals import FrozenTotals, distribution, series
from benchlib.recording.intervals import DeviceIntervals
from benchlib.recording.mpi import MpiTime
from benchlib.recording.recording import Recording
from benchlib.recording.timeline import Group
from benchlib.recording.totals import Totals
from benchlib.runtime import compiled, lineage, threads
from benchlib.runtime.background import no_collection
from benchlib.runtime.originals import now_ns, time
from benchlib.runtime.ranks import rank

_CLOCK_SAMPLES = 32
"""Without the timeline, this many commands of as many groups from each end check a clock."""


def freeze(stacks: Stacks, timeline: bool, settle: bool = False) -> Snapshot:
    def collect_and_copy() -> _Copy:
        return _Copy(stacks, stream.take_and_read(pending=True), settle)

    with no_collection():
        copy = fold_lock.patiently(collect_and_copy) or _Copy(stacks, [])
        snapshot = copy.mpi.added_to(copy.snapshot(timeline))
    stream.deliver()
    return snapshot


def checkpoint(stacks: Stacks) -> Snapshot:
    """The totals so far, without a call that could wait for a device."""
    return freeze(stacks, timeline=False, settle=True)


def with_workers(own: Snapshot | None, recording: Recording) -> Snapshot:
    workers = list(recording.workers.values())
    return Snapshot() if own is None else merge([own, *workers]) if workers else own


class _Copy:
    """Only copying is done under the fold lock, so that folding can soon go on."""

    def __init__(self, stacks: Stacks, unfinished: list[Records], settle: bool = False) -> None:
        self.reading = read(stacks)
        self.recording: Recording = self.reading.tree.recording
        self.self_ns, self.cpu_ns = self.reading.self_ns(), self.reading.cpu_ns()
        self.nested_ns = self.reading.nested_ns()
        self.mpi = MpiTime(self.reading.tree)
        now = self.reading.now if self.reading.tree.real_time else now_ns()
        so_far = Totals(self.recording.started_ns)
        for records in unfinished:
            for recording, group in fold.groups_of(_until(records, now)):
                if recording is self.recording:
                    fold.add_to_totals(so_far, group)

        activity = fold.activity_of(self.recording)
        self.timed = activity.timeline.timed.groups()
        self.waits = activity.timeline.waits.groups()
        self.markers = activity.timeline.markers.groups()
        self.builds = activity.timeline.builds.groups()
        self.samples = freeze_calls.FrozenSamples(self.recording)
        self.objects = activity.timeline.objects.groups()
        self.repeated = {p for build in activity.totals.builds.values() for p in build.repeated}
        for device in activity.devices if settle else ():
            _settle(device, self.timed, unfinished)
        self.intervals = [device.copy() for device in activity.devices]
        self.launches = dict(activity.totals.launches)
        self.wait_count = activity.totals.wait_count
        self.pooled_queues = activity.pooled_queues
        self.totals = FrozenTotals()
        self.totals.add(activity.totals, self.timed, window_for(now - self.recording.started_ns))
        self.totals.add(so_far, [], 0)

    def snapshot(self, timeline: bool) -> Snapshot:
        tree = self.reading.tree
        accounts = grow_tree(self.mpi.bill(map(self._account, list(tree.accounts.values()))))
        operations = [operation for account in accounts for operation in account.operations]
        left_out = Counter(
            blocks=tree.pooled_blocks,
            commands=sum(op.count for op in operations if op.name == OTHER),
            queues=self.pooled_queues,
            stretches=self.recording.stretches_off,
        )
        costs = [*self.totals.calls, *self.mpi.costs()]
        calls, lines = self.samples.calls_and_lines(costs, accounts)
        return Snapshot(
            processes=(_process(self.recording, self.reading),),
            accounts=accounts,
            devices=tuple(
                each.sweep().describe(self._device(each, timeline)) for each in self.intervals
            ),
            blames=pool_blames(self.totals.blames),
            line_blames=pool_line_blames(self.totals.blames),
            calls=calls,
            lines=lines,
            builds=tuple(self.totals.builds),
            left_out=FrozenDict(+left_out),
            timeline=self._timeline(timeline, sum(op.coverage.timed for op in operations)),
        )

    def _device(self, intervals: DeviceIntervals, timeline: bool) -> Device:
        if timeline:
            return freeze_timeline.device(self.recording, intervals, self.timed)
        ends = self.timed[:_CLOCK_SAMPLES] + self.timed[_CLOCK_SAMPLES:][-_CLOCK_SAMPLES:]
        return freeze_timeline.device(self.recording, intervals, ends, most=_CLOCK_SAMPLES)

    def _account(self, totals: AccountTotals) -> Account:
        options, figures = self.recording.options, self.totals.accounts[totals]
        self_ns = self.self_ns[totals]
        if totals.tree.has_tasks:  # It may have waited while a task's block had stopped its clock.
            self_ns = max(self_ns, figures["wait_ns"])
        wait_ns = min(figures["wait_ns"], self_ns)
        operations = pool(self.totals.operations[totals])
        lost = Coverage(
            interrupted=figures["interrupted"], internal_error=figures["internal_error"]
        )
        spans, (counted, summed, when) = distribution(totals.spans), totals.in_windows
        latest = when, spans.count - counted, spans.total_ns - summed
        window_ns = window_for(max(self.reading.now - totals.tree.started, 0))
        calls = figures["waits"] + figures["object_calls"] + sum(op.count for op in operations)
        return Account(
            totals.path,
            calls=totals.calls + self.reading.carried_over[totals],
            errors=totals.errors,
            self_ns=self_ns,
            spans=spans,
            waits=figures["waits"],
            wait_ns=wait_ns,
            builds=figures["builds"],
            build_ns=min(figures["build_ns"], self_ns - wait_ns),
            cpu_ns=self.cpu_ns[totals] if options.cpu else None,
            overhead_ns=min(overhead.estimate_ns(totals, calls), self_ns),
            operations=operations,
            coverage=sum((operation.coverage for operation in operations), lost),
            flops=totals.flops,
            nbytes=totals.nbytes,
            allocated_bytes=figures["allocated_bytes"] if options.memory else None,
            source=totals.source and source_of(totals.source),
            unexplained_ns=figures["unexplained_ns"],
            host_copies=figures["host_copies"],
            host_copy_ns=figures["host_copy_ns"],
            host_copy_bytes=figures["host_copy_bytes"],
            series=series(totals.windows, window_ns, latest),
            nested_ns=FrozenDict(sorted(self.nested_ns[totals].items())),
        )

    def _timeline(self, wanted: bool, timed: int) -> Timeline:
        recording, reading, kept = self.recording, self.reading, Timeline()
        if wanted:
            limit = recording.options.timeline
            commands = freeze_timeline.commands(recording, self.timed, limit, self.launches)
            kept = Timeline(
                commands=tuple(sorted(commands, key=attrgetter("device", "start_ns"))),
                blocks=freeze_timeline.blocks(reading, limit),
                waits=freeze_timeline.waits(recording, self.waits, limit),
                markers=tuple(freeze_timeline.commands(recording, self.markers, limit, {})),
                builds=freeze_timeline.builds(recording, self.builds, limit, self.repeated),
                objects=freeze_timeline.objects(recording, self.objects, limit),
                call_overhead_ns=overhead.per_call_ns(recording.tree),
                joins=recording.sleeps.freeze(recording.started_ns),
            )
        ended = sum(totals.ended for totals in list(reading.tree.accounts.values()))
        return attrs.evolve(
            kept,
            dropped_commands=max(timed - len(kept.commands), 0),
            dropped_blocks=max(ended + len(reading.open_blocks) - len(kept.blocks), 0),
            dropped_waits=max(self.wait_count - len(kept.waits), 0),
        )


def _settle(device: DeviceIntervals, timed: list[Group], unfinished: list[Records]) -> None:
    """Sweep for good what no later command can start before, so no snapshot does it again.

    The latest second stays, for calls that are under way and for `track`.
    """
    own = (
        g for g in reversed(timed) if g.queue and g.queue[0] == device.index and not g.site.adopted
    )
    if (latest := next(own, None)) is not None:
        record = next(iter(latest.records))
        oldest = min(
            (r.sums.first_called for r in unfinished if r.site.type), default=record.called
        )
        device.sweep(until=record.queued - max(record.called - oldest, 0) * 2 - 10**9)


def _until(records: Records, now: int) -> Records:
    """A call that is still going on counts up to the moment at which the accounts were read."""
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
