"""Turns the records that a recording has kept into the model's commands and waits."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from itertools import chain, count, islice, repeat
from operator import attrgetter, sub

import attrs

from benchlib.accounts.reading import Reading
from benchlib.accounts.totals import ENDED_BLOCK, by_number
from benchlib.intercept import mpi
from benchlib.intercept.attach import live_buffers
from benchlib.intercept.columns import fill
from benchlib.intercept.records import (
    CALLED,
    END,
    NBYTES,
    QUEUED,
    RETURNED,
    START,
    SUBMIT,
    ProgramLabel,
)
from benchlib.model.device import Device, Queue
from benchlib.model.timeline import (
    Blame,
    Block,
    Buffer,
    Command,
    ObjectCall,
    Timeline,
    Track,
    Wait,
    pool_blames,
)
from benchlib.recording import overhead
from benchlib.recording.activity import Activity
from benchlib.recording.blame import shares_of
from benchlib.recording.clock import align, telling_calls
from benchlib.recording.devices import DeviceTotals
from benchlib.recording.recording import Recording
from benchlib.recording.rows import Columns, Rows, from_columns, make
from benchlib.recording.window import Group, Shares
from benchlib.runtime import peaks
from benchlib.runtime.threads import unpack_track

_STAMPS = {"queued_ns": QUEUED, "submit_ns": SUBMIT, "start_ns": START, "end_ns": END}
_shared_track = lru_cache(maxsize=1024)(Track)


def timeline(reading: Reading, activity: Activity, now: int, timed: int, keep: bool) -> Timeline:
    """Of the `timed` commands so far, and the rest. Without `keep`, only the counts."""
    recording, window, totals = reading.tree.recording, activity.window, activity.totals
    kept, limit, zero = Timeline(), window.limit, recording.started_ns
    if keep:
        groups = window.commands.latest(limit)
        markers = [group for group in groups if group.site.outcome == "sync"]
        ran = commands(recording, [g for g in groups if g.is_timed], limit, totals.launches)
        ran.sort(key=attrgetter("start_ns"))
        ran.sort(key=attrgetter("device"))
        repeated = {program for build in totals.builds.values() for program in build.repeated}
        used = set[int]().union(*set(map(attrgetter("buffers"), ran)))
        kept = Timeline(
            commands=tuple(ran),
            blocks=_blocks(reading, limit),
            waits=make(Wait, _wait_columns, window.waits.latest(limit), limit, zero),
            markers=make(Command, _command_columns, markers, limit, zero),
            builds=make(
                Wait, partial(_build_columns, repeated), window.builds.latest(limit), limit, zero
            ),
            objects=make(ObjectCall, _object_columns, window.objects.latest(limit), limit, zero),
            dropped_objects=max(window.objects.size - limit, 0),
            buffers=tuple(Buffer(*each) for each in sorted(live_buffers()) if each[0] in used),
            elsewhere_ns=activity.elsewhere_ns and activity.elsewhere_ns - zero,
            call_overhead_ns=overhead.per_call_ns(reading.tree),
            in_mpi=tuple(mpi.stays(zero, now)[-limit:] if limit else ()),
            joins=recording.samples.sleeps.joins(now) if recording.samples else (),
        )
    ended = sum(account.ended for account in list(reading.tree.accounts.values()))
    return attrs.evolve(
        kept,
        dropped_commands=max(timed - len(kept.commands), 0),
        dropped_blocks=max(ended + len(reading.open_blocks) - len(kept.blocks), 0),
        dropped_waits=max(totals.wait_count - len(kept.waits), 0),
    )


def _blocks(reading: Reading, limit: int) -> tuple[Block, ...]:
    zero, found = reading.tree.started, []
    path = lru_cache(None)(lambda number: by_number[number].path)
    track = lru_cache(None)(lambda packed: Track(*unpack_track(packed)))
    for packed in (*reading.tree.ended_blocks.copy(), *reading.open_blocks):
        number, start, end = ENDED_BLOCK.unpack_from(packed)
        if end <= reading.now:
            where = track(packed[ENDED_BLOCK.size :])
            found.append(Block(path(number), start - zero, end - zero, where))
    del found[: max(len(found) - limit, 0)]
    found.reverse()  # Of two blocks with the same bounds, the outer one closed last.
    found.sort(key=attrgetter("end_ns"), reverse=True)
    found.sort(key=attrgetter("start_ns"))
    return tuple(found)


def device(recording: Recording, totals: DeviceTotals, groups: Iterable[Group]) -> Device:
    """The device without its figures. Its clock fits its commands among `groups`."""
    label = totals.label
    calls = [group.records for group in totals.timed_among(groups) if not group.site.adopted]
    named = ((q, default if q.name is None else q.name) for q, default in totals.queues)
    return Device(
        label.name,
        process=recording.id,
        platform=label.platform,
        driver=label.driver,
        queues=tuple(
            Queue(name, q.profiling, q.in_order, q.profiling_added, q.context) for q, name in named
        ),
        clock=align(telling_calls(calls, recording.started_ns)),
        compute_units=label.compute_units,
        gpu=label.gpu,
        peaks=peaks.remembered(label.name, label.driver),
    )


def commands(
    recording: Recording,
    groups: list[Group],
    limit: int,
    launches: Mapping[tuple[str, int, int], int],
) -> list[Command]:
    """The latest `limit` commands, in order of calling. `launches` has the last one's number."""
    made = make(Command, _command_columns, groups, limit, recording.started_ns)
    numbered = [each for each in reversed(made) if each.kind == "kernel" and each.track]
    backwards = {key: count(total, -1) for key, total in launches.items()}
    keys = map(attrgetter("name", "device", "track.thread"), numbered)
    fill(Command.number, numbered, map(next, map(backwards.__getitem__, keys)))
    return list(made)


def _command_columns(rows: Rows) -> Columns:
    stamps: Columns = {name: rows[column] for name, column in _STAMPS.items()}
    return {
        **rows.unless(lambda g: g.site.outcome == "sync", stamps),
        **rows.unless(lambda g: g.site.adopted, _call(rows, "called_ns", "returned_ns")),
        "name": rows.each(lambda g: g.name),
        "kind": rows.each(lambda g: g.site.kind),
        "duration_ns": map(sub, rows[END], rows[START]),
        "type": rows.each(lambda g: g.site.type),
        "device": rows.each(lambda g: g.queue.device if g.queue else 0),
        "queue": rows.each(lambda g: g.queue.queue if g.queue else 0),
        "nbytes": _sizes(rows),
        "global_size": rows.each(lambda g: g.site.global_size),
        "local_size": rows.each(lambda g: g.site.local_size),
        "build_ns": rows.each(lambda g: g.build_ns),
        "warmup_ns": rows.each(lambda g: g.warmup_ns),
        "id": rows.ids,
        "program": rows.each(_digest),
    }


def _object_columns(rows: Rows) -> Columns:
    return _call(rows) | {
        "kind": rows.each(lambda g: g.site.name),
        "made": rows.each(lambda g: g.site.kind == "making"),
        "id": rows.ids,
        "nbytes": _sizes(rows),
        "name": rows.each(lambda g: g.site.kernel),
        "program": rows.each(lambda g: g.site.program and g.site.program.number),
    }


def _build_columns(repeated: Container[ProgramLabel | None], rows: Rows) -> Columns:
    return _call(rows) | {
        "call": rows.each(lambda g: g.site.name),
        "program": rows.each(_digest),
        "kernels": rows.each(lambda g: g.site.program.kernels if g.site.program else ""),
        "repeat": rows.each(lambda g: g.site.program in repeated),
        "template": rows.each(lambda g: g.site.program and g.site.program.template),
    }


def _wait_columns(rows: Rows) -> Columns:
    shares, awaited = list(map(shares_of, rows.groups)), rows.figures.get("after", {})
    commands = zip(rows.ids, rows.each(lambda g: g.site.type), strict=True)
    return _call(rows) | {
        "call": rows.each(lambda g: g.site.name),
        "blames": _blames(rows.groups, shares),
        "queue": rows.each(lambda g: (*g.queue,) if g.queue and not g.site.type else None),
        "after": [(id,) if is_command else awaited.get(id, ()) for id, is_command in commands],
        "unexplained_ns": chain.from_iterable(each.unexplained_ns for each in shares),
    }


def _blames(groups: list[Group], shares: list[Shares]) -> Iterator[tuple[Blame, ...]]:
    """The blames of each wait, the largest first."""
    causes = [cause for each in shares for cause in each.causes]
    accounts = (repeat(g.account.path, len(s.ns)) for g, s in zip(groups, shares, strict=True))
    columns: Columns = {
        "account": chain.from_iterable(accounts),
        "name": map(attrgetter("name"), causes),
        "enqueued_in": map(attrgetter("account"), causes),
        "warmup": map(attrgetter("warmup"), causes),
        "wait_ns": chain.from_iterable(each.ns for each in shares),
    }
    blames = iter(from_columns(Blame, len(causes), columns))
    for length in chain.from_iterable(each.counts for each in shares):
        if length == 1:
            yield (blame,) if (blame := next(blames)).wait_ns else ()
        else:
            yield pool_blames(islice(blames, length)) if length else ()


def _call(rows: Rows, start: str = "start_ns", end: str = "end_ns") -> Columns:
    called, returned = rows.host_times(CALLED), rows.host_times(RETURNED)
    return {start: called, end: returned, "track": rows.each(_track)}


def _track(group: Group) -> Track:
    return _shared_track(group.site.caller.thread, group.site.caller.thread_name)


def _digest(group: Group) -> str | None:
    return group.site.program.digest if group.site.program else None


def _sizes(rows: Rows) -> list[int | None]:
    return [nbytes if nbytes > 0 else None for nbytes in rows[NBYTES]]
