"""Turns the records that a recording has kept into the model's commands and waits."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count, repeat
from operator import itemgetter, sub

from benchlib.accounts.reading import Reading
from benchlib.accounts.totals import ENDED_BLOCK, by_number
from benchlib.capture.records import (
    CALLED,
    END,
    ID,
    NBYTES,
    QUEUED,
    RETURNED,
    START,
    SUBMIT,
    ProgramLabel,
)
from benchlib.model.device import Device, Queue
from benchlib.model.timeline import Blame, Block, Command, ObjectCall, Track, Wait, pool_blames
from benchlib.recording.blame import unexplained_ns
from benchlib.recording.clock import align
from benchlib.recording.intervals import DeviceIntervals
from benchlib.recording.recording import Recording
from benchlib.recording.rows import Rows
from benchlib.recording.timeline import Cause, Group
from benchlib.runtime import peaks
from benchlib.runtime.threads import unpack_track

_shared_track = lru_cache(maxsize=1024)(Track)


def blocks(reading: Reading, limit: int) -> tuple[Block, ...]:
    zero, found = reading.tree.started, []
    path = lru_cache(None)(lambda number: by_number[number].path)
    track = lru_cache(None)(lambda packed: Track(*unpack_track(packed)))
    for packed in (*reading.tree.ended_blocks.copy(), *reading.open_blocks):
        number, start, end = ENDED_BLOCK.unpack_from(packed)
        if end <= reading.now:
            found.append((start - zero, zero - end, number, packed[ENDED_BLOCK.size :]))
    latest = found[max(len(found) - limit, 0) :]
    latest.reverse()  # Of two blocks with the same bounds, the outer one closed last.
    latest.sort(key=itemgetter(0, 1))
    return tuple(Block(path(n), start, -end, track(t)) for start, end, n, t in latest)


def device(
    recording: Recording, intervals: DeviceIntervals, samples: Iterable[Group], most: int = 1 << 62
) -> Device:
    """The device without its figures. Its clock fits so many commands of each of `samples`."""
    label, since = intervals.label, (-recording.started_ns).__add__
    calls: list[tuple[int, int, int]] = []
    for group in samples:
        if group.queue and group.queue[0] == intervals.index and not group.site.adopted:
            columns = map(group.records.__getitem__, (QUEUED, CALLED, RETURNED))
            queued, called, returned = (each[:: 1 + len(each) // most] for each in columns)
            calls += zip(queued, map(since, called), map(since, returned), strict=True)
    return Device(
        label.name,
        process=recording.id,
        platform=label.platform,
        driver=label.driver,
        queues=tuple(
            Queue(default if q.name is None else q.name, q.profiling, q.in_order, q.profiling_added)
            for q, default in intervals.queues
        ),
        clock=align(calls),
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
    """The latest so many, in order of calling. `launches` counts up to the last of them."""
    rows = Rows(groups, limit, recording.started_ns)
    stamps = {"queued_ns": QUEUED, "submit_ns": SUBMIT, "start_ns": START, "end_ns": END}
    call: dict[str, Sequence[object]] = {
        "called_ns": rows.host_times(CALLED),
        "returned_ns": rows.host_times(RETURNED),
        "track": rows.each(_track),
    }
    return rows.make(
        Command,
        **rows.unless(lambda g: g.site.kind == "sync", {k: rows[v] for k, v in stamps.items()}),
        **rows.unless(lambda g: g.site.adopted, call),
        name=rows.each(lambda g: g.name),
        kind=rows.each(lambda g: g.site.kind),
        duration_ns=map(sub, rows[END], rows[START]),
        type=rows.each(lambda g: g.site.type),
        device=rows.each(lambda g: g.queue[0] if g.queue else 0),
        queue=rows.each(lambda g: g.queue[1] if g.queue else 0),
        nbytes=_sizes(rows),
        global_size=rows.each(lambda g: g.site.global_size),
        local_size=rows.each(lambda g: g.site.local_size),
        number=_launch_numbers(rows, launches),
        build_ns=rows.each(lambda g: g.build_ns),
        warmup_ns=rows.each(lambda g: g.warmup_ns),
        id=rows[ID],
        program=rows.each(lambda g: g.site.program and g.site.program.digest),
    )


def _track(group: Group) -> Track:
    return _shared_track(group.site.caller.thread, group.site.caller.thread_name)


def _sizes(rows: Rows) -> list[int | None]:
    return [nbytes if nbytes > 0 else None for nbytes in rows[NBYTES]]


def _launch_numbers(rows: Rows, launches: Mapping[tuple[str, int, int], int]) -> list[int | None]:
    backwards = {key: count(total, -1) for key, total in launches.items()}

    def numbers(group: Group) -> Iterator[int | None]:
        if group.site.kind != "kernel" or group.site.adopted or not group.queue:
            return repeat(None)
        return backwards[group.name, group.queue[0], group.site.caller.thread]

    return list(map(next, reversed(rows.each(numbers))))[::-1]


def objects(recording: Recording, groups: list[Group], limit: int) -> tuple[ObjectCall, ...]:
    rows = Rows(groups, limit, recording.started_ns)
    made = rows.make(
        ObjectCall,
        **_span(rows),
        kind=rows.each(lambda g: g.site.name),
        made=rows.each(lambda g: g.site.kind == "making"),
        id=rows[ID],
        nbytes=_sizes(rows),
        name=rows.each(lambda g: g.site.kernel),
        program=rows.each(lambda g: g.site.program and g.site.program.number),
    )
    return tuple(made)


def builds(
    recording: Recording, groups: list[Group], limit: int, repeated: Container[ProgramLabel | None]
) -> tuple[Wait, ...]:
    rows = Rows(groups, limit, recording.started_ns)
    made = rows.make(
        Wait,
        **_span(rows),
        call=rows.each(lambda g: g.site.name),
        program=rows.each(lambda g: g.site.program and g.site.program.digest),
        kernels=rows.each(lambda g: g.site.program.kernels if g.site.program else ""),
        repeat=rows.each(lambda g: g.site.program in repeated),
        template=rows.each(lambda g: g.site.program and g.site.program.template),
    )
    return tuple(made)


def waits(recording: Recording, groups: list[Group], limit: int) -> tuple[Wait, ...]:
    rows = Rows(groups, limit, recording.started_ns)
    shares = {
        id: (unexplained, _blames(group.account.path, causes))
        for group in groups
        for id, (unexplained, causes) in zip(group.records[ID], _shares(group), strict=False)
    }
    blamed = [shares.get(id, (0, ())) for id in rows[ID]]
    own = {id: (id,) for group in groups if group.site.type for id in group.records[ID]}
    awaited = {**rows.figures(Wait).get("after", {}), **own}
    made = rows.make(
        Wait,
        **_span(rows),
        call=rows.each(lambda g: g.site.name),
        blames=map(itemgetter(1), blamed),
        queue=rows.each(lambda g: None if g.site.type else g.queue),
        after=map(awaited.get, rows[ID], repeat(())),
        unexplained_ns=map(itemgetter(0), blamed),
    )
    return tuple(made)


def _span(rows: Rows) -> dict[str, Iterable[object]]:
    start, end = rows.host_times(CALLED), rows.host_times(RETURNED)
    return {"start_ns": start, "end_ns": end, "track": rows.each(_track)}


def _shares(group: Group) -> Iterator[tuple[int, list[tuple[Cause, int]]]]:
    """For each wait, its unexplained time and its causes."""
    if group.site.alone and group.site.outcome == "timed":
        cause = group.cause
        for record in group.records:
            waited_ns = record.returned - record.called
            own_ns = min(record.end - record.start, waited_ns)
            yield unexplained_ns(waited_ns - own_ns, 1, 1), [(cause, own_ns)]
    for unexplained, *pairs in group.blames:
        causes = map(group.causes.__getitem__, pairs[::2])
        yield unexplained, list(zip(causes, pairs[1::2], strict=True))


def _blames(account: str, causes: list[tuple[Cause, int]]) -> tuple[Blame, ...]:
    blames = [Blame(account, c.name, c.account, c.warmup, ns) for c, ns in causes if ns]
    return pool_blames(blames) if len(blames) > 1 else tuple(blames)
