"""Turns a recording into a `Snapshot`."""

from __future__ import annotations

import os
import platform
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import chain
from operator import attrgetter

from benchlib.accounts.calls import source_of
from benchlib.accounts.reading import Reading, read
from benchlib.accounts.series import window_for
from benchlib.accounts.stacks import Stacks
from benchlib.accounts.totals import AccountTotals
from benchlib.analysis.compare.merge import merge
from benchlib.intercept import fold_lock, sources, stream
from benchlib.intercept.attach import sources_in_use
from benchlib.intercept.records import PACKED, Records
from benchlib.model import VERSION
from benchlib.model.account import Account, Operation, grow_tree
from benchlib.model.coverage import Coverage
from benchlib.model.device import Device
from benchlib.model.frozen import FrozenDict
from benchlib.model.paths import OTHER
from benchlib.model.process import Build, Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import whole_line
from benchlib.model.timeline import LineBlame, pool_blames, pool_line_blames
from benchlib.recording import (
    fold,
    freeze_operations,
    freeze_timeline,
    mpi,
    overhead,
    sampler,
    wiring,
)
from benchlib.recording.activity import Activity
from benchlib.recording.freeze_calls import calls_and_lines
from benchlib.recording.freeze_operations import distribution, series
from benchlib.recording.recording import Recording
from benchlib.recording.totals import AccountSums, Totals
from benchlib.runtime import compiled, lineage, threads, usage
from benchlib.runtime.background import no_collection
from benchlib.runtime.drivers import installed_gpu
from benchlib.runtime.originals import now_ns, time
from benchlib.runtime.ranks import rank

_CLOCK_SAMPLES = 8
"""Without the timeline, so many groups of commands from each end of it check a clock."""
_UNSETTLED_NS = 10**9
"""A checkpoint leaves the latest second unswept, for calls that are under way and for `track`."""
_NO_SUMS = AccountSums()


def freeze(stacks: Stacks, timeline: bool, settle: bool = False) -> Snapshot:
    def collect_and_freeze() -> Snapshot:
        if stacks.tree.recording.options.sample:
            sampler.collect()
        return _snapshot(stacks, stream.take_and_read(pending=True), timeline, settle)

    with no_collection():
        if (snapshot := fold_lock.run_locked(collect_and_freeze)) is None:
            snapshot = _snapshot(stacks, [], timeline, False)
    stream.deliver()
    return snapshot


def checkpoint(stacks: Stacks) -> Snapshot:
    """The totals so far, without a call that could wait for a device."""
    return freeze(stacks, timeline=False, settle=True)


def with_workers(own: Snapshot | None, recording: Recording) -> Snapshot:
    workers = list(recording.workers.values())
    return Snapshot() if own is None else merge([own, *workers]) if workers else own


def _snapshot(stacks: Stacks, unfinished: list[Records], timeline: bool, settle: bool) -> Snapshot:
    reading = read(stacks)
    tree, mpi_calls = reading.tree, mpi.calls_in(reading.tree)
    recording: Recording = tree.recording
    activity, now = fold.activity_of(recording), reading.now if tree.real_time else now_ns()
    pending, so_far = [], Totals()
    for records in unfinished:
        for owner, group in fold.groups_of(_until(records, now)):
            if owner is recording:
                pending.append(group)
                so_far.add(group)
    operations = activity.operations([g for g in pending if g.site.type and g.queue])
    if settle:
        activity.sweep_before(fold.oldest_call(unfinished, now) - _UNSETTLED_NS)

    if timeline:
        freeze_operations.read_kernels(operations, now - recording.started_ns)

    totals = activity.totals
    sums = totals.accounts | {key: totals.accounts[key] + s for key, s in so_far.accounts.items()}
    frozen = freeze_operations.by_account(operations, window_for(now - recording.started_ns))
    accounts = grow_tree(_accounts(reading, sums, frozen, mpi_calls))
    costs = chain(
        ((*key, ns) for each in (totals, so_far) for key, ns in each.blocked.items()),
        ((path, site, "mpi_ns", calls.ns) for path, site, calls in mpi_calls),
        freeze_operations.costs(operations),
        recording.samples.costs(accounts) if recording.samples else (),
    )
    calls, lines, digests = calls_and_lines(recording, costs)
    blames = _line_blames(totals)
    left_out = Counter(
        blocks=tree.pooled_blocks,
        commands=sum(op.count for a in accounts for op in a.operations if op.name == OTHER),
        queues=activity.devices.pooled_queues,
        stretches=recording.stretches_off,
    )
    timed = sum(account.coverage.timed for account in accounts)
    snapshot = Snapshot(
        processes=(_process(recording, reading, digests, is_checkpoint=settle),),
        accounts=accounts,
        devices=tuple(_devices(recording, activity, timeline)),
        blames=pool_blames(blames),
        line_blames=pool_line_blames(blames),
        calls=calls,
        lines=lines,
        builds=tuple(_builds(totals)),
        left_out=FrozenDict(+left_out),
        timeline=freeze_timeline.timeline(reading, activity, now, timed, timeline),
    )
    return mpi.with_mpi(snapshot, mpi_calls) if mpi_calls else snapshot


def _devices(recording: Recording, activity: Activity, timeline: bool) -> Iterator[Device]:
    lane, limit, unswept = activity.window.commands, activity.window.limit, activity.unswept()
    calls = lane.latest(limit) if timeline else lane.ends(limit, _CLOCK_SAMPLES)
    for totals in activity.devices.all:
        busy = totals.busy.including(totals.timed_among(unswept))
        yield busy.sweep.describe(freeze_timeline.device(recording, totals, calls))


def _builds(totals: Totals) -> Iterator[Build]:
    for digest, b in sorted(totals.builds.items()):
        figures = b.count, b.total_ns, b.repeats, b.repeat_ns
        may_differ = bool(b.repeats) and sources.may_differ(digest)
        yield Build(digest, b.kernels, *figures, b.source, may_differ)


def _line_blames(totals: Totals) -> list[LineBlame]:
    blames, line = [], cache(whole_line)
    for (account, waited_at, cause), (ns, waits) in totals.blames.items():
        if ns:
            blamed = account, cause.name, cause.account, cause.warmup
            blames.append(LineBlame(*blamed, ns, line(waited_at), line(cause.source), waits))
    return blames


def _accounts(
    reading: Reading,
    sums: dict[AccountTotals, AccountSums],
    all_operations: dict[AccountTotals, list[Operation]],
    mpi_calls: mpi.MpiCalls,
) -> Iterator[Account]:
    tree, per_call_ns = reading.tree, overhead.per_call_ns(reading.tree)
    charged_ns, cpu_ns, nested_ns = reading.self_ns(), reading.cpu_ns(), reading.nested_ns()
    window_ns, mpi_ns = window_for(max(reading.now - tree.started, 0)), Counter[str]()
    source = cache(source_of)
    for path, _, calls in mpi_calls:
        mpi_ns[path] += calls.ns
    for path, totals in list(tree.accounts.items()):
        figures, spans = sums.get(totals, _NO_SUMS), distribution(totals.spans)
        self_ns, wait_ns = reading.reconcile(charged_ns[totals], figures.wait_ns)
        build_ns = min(figures.build_ns, self_ns - wait_ns)
        operations = tuple(sorted(all_operations[totals], key=attrgetter("name", "kind")))
        coverage = _coverage(figures, operations)
        calls_ns = per_call_ns * (figures.waits + figures.object_calls + coverage.total)
        yield Account(
            path,
            calls=totals.calls + reading.carried_over.get(totals, 0),
            errors=totals.errors,
            self_ns=self_ns,
            total_ns=self_ns,  # Like the other sums over the subtree, right only for a leaf.
            device_total_ns=sum(operation.device_ns for operation in operations),
            commands_total=coverage.commands,
            spans=spans,
            waits=figures.waits,
            wait_ns=wait_ns,
            builds=figures.builds,
            build_ns=build_ns,
            mpi_ns=min(mpi_ns.get(path, 0), self_ns - wait_ns - build_ns),
            cpu_ns=cpu_ns[totals] if tree.cpu else None,
            overhead_ns=min(overhead.blocks_ns(totals) + calls_ns, self_ns),
            operations=operations,
            coverage=coverage,
            flops=totals.flops,
            nbytes=totals.nbytes,
            allocated_bytes=figures.allocated_bytes if tree.recording.options.memory else None,
            source=totals.source and source(totals.source),
            unexplained_ns=figures.unexplained_ns,
            host_copies=figures.host_copies,
            host_copy_ns=figures.host_copy_ns,
            host_copy_bytes=figures.host_copy_bytes,
            series=series(totals.windows_of(spans.count, spans.total_ns), window_ns),
            nested_ns=FrozenDict(sorted(nested_ns.get(totals, {}).items())),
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


def _process(
    recording: Recording, reading: Reading, digests: FrozenDict[str, str], is_checkpoint: bool
) -> Process:
    versions = {"python": platform.python_version(), "benchlib": VERSION}
    if version := getattr(sys.modules.get("pyopencl"), "VERSION_TEXT", None):
        versions["pyopencl"] = version
    seconds, microseconds = divmod(int(recording.date * 1e6), 1_000_000)
    used = usage.now(0 if is_checkpoint else usage.ALL_THREADS).since(recording.usage_before)
    is_real = reading.tree.real_time
    cpu_ns, system_ns, faulted_bytes, queued_ns = used if is_real else (None, 0, None, 0)
    return Process(
        recording.id,
        host=lineage.host(),
        pid=os.getpid(),
        rank=rank(),
        argv=tuple(map(str, getattr(sys, "argv", ()))),
        started=time.strftime(f"%Y-%m-%dT%H:%M:%S.{microseconds:06}+00:00", time.gmtime(seconds)),
        elapsed_ns=max(reading.now - reading.tree.started, 0),
        versions=FrozenDict(versions),
        peak_bytes=FrozenDict({"device": recording.peak_bytes} if recording.options.memory else {}),
        thread=threads.main.ident,
        sources=sources_in_use() if wiring.attached else (),
        compiled=compiled.why_missing() is None,
        sampled_without_gil=bool(recording.samples and recording.samples.without_gil),
        why_uncompiled=compiled.why_missing(),
        system_ns=system_ns,
        faulted_bytes=faulted_bytes,
        queued_ns=queued_ns,
        cpu_ns=cpu_ns,
        cores=usage.cores() if is_real else None,
        installed_gpu=None if is_checkpoint else installed_gpu(),
        name=lineage.process_name(),
        parent_pid=lineage.parent_pid(),
        file_digests=digests,
        under_run=lineage.FAMILY in os.environ,
        idle_ns=recording.samples.sleeps.idle_ns if recording.samples else recording.idle_ns,
    )
