"""Turns the records that a recording has kept into the model's commands and waits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import cast

from benchlib.accounts.reading import Reading
from benchlib.accounts.totals import ENDED_BLOCK, by_number
from benchlib.capture.records import CALLED, PACKED, QUEUED, RETURNED, UNKNOWN_SIZE
from benchlib.model.device import Device, Queue
from benchlib.model.kinds import Kind
from benchlib.model.timeline import Blame, Block, Command, Track, Wait, pool_blames
from benchlib.recording.blame import unexplained_ns
from benchlib.recording.clock import align
from benchlib.recording.intervals import DeviceIntervals
from benchlib.recording.recording import Recording
from benchlib.recording.timeline import Cause, Group
from benchlib.runtime import peaks
from benchlib.runtime.threads import unpack_track

_track = lru_cache(maxsize=1024)(Track)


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
            columns = map(group.records.packed_column, (QUEUED, CALLED, RETURNED))
            queued, called, returned = (each[:: 1 + len(each) // most] for each in columns)
            calls += zip(queued, map(since, called), map(since, returned), strict=True)
    return Device(
        label.name,
        process=recording.id,
        platform=label.platform,
        driver=label.driver,
        queues=tuple(
            Queue(default if queue.name is None else queue.name, queue.profiling, queue.in_order)
            for queue, default in intervals.queues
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
    zero, after, left = recording.started_ns, _wait_lists(groups), dict(launches)
    found = []
    for _, row, group, track in reversed(_latest(groups, limit)):
        id, called, returned, nbytes, _, queued, submit, start, end = row
        site, (device, queue) = group.site, group.queue or (0, 0)
        number = None
        if site.kind == "kernel" and not site.adopted:
            number = left[key := (group.name, device, track.thread)]
            left[key] -= 1
        stamped, seen = site.kind != "sync", not site.adopted
        found.append(
            Command(
                group.name,
                cast(Kind, site.kind),
                end - start,
                account=group.account.path,
                type=site.type,
                device=device,
                queue=queue,
                queued_ns=queued if stamped else None,
                submit_ns=submit if stamped else None,
                start_ns=start if stamped else None,
                end_ns=end if stamped else None,
                called_ns=max(called - zero, 0) if seen else None,
                returned_ns=max(returned - zero, 0) if seen else None,
                track=track if seen else None,
                source=group.call_site.source,
                nbytes=None if nbytes in (0, UNKNOWN_SIZE) else nbytes,
                global_size=site.global_size,
                local_size=site.local_size,
                number=number,
                build_ns=group.build_ns,
                warmup_ns=group.warmup_ns,
                id=id,
                after=after.get(id, ()),
            )
        )
    return found[::-1]


def waits(recording: Recording, groups: list[Group], limit: int) -> tuple[Wait, ...]:
    zero, after = recording.started_ns, _wait_lists(groups)
    blamed = {
        record.id: shares
        for group in groups
        for record, shares in zip(group.records, _shares(group), strict=False)
    }
    found = []
    for _, (id, called, returned, *_), group, track in _latest(groups, limit):
        account, (unexplained, causes) = group.account.path, blamed.get(id, (0, []))
        found.append(
            Wait(
                account,
                group.site.name,
                max(called - zero, 0),
                max(returned - zero, 0),
                track,
                _blames(account, causes),
                source=group.call_site.source,
                queue=None if group.site.type else group.queue,
                after=(id,) if group.site.type else after.get(id, ()),
                unexplained_ns=unexplained,
            )
        )
    return tuple(found)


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


def _latest(groups: list[Group], limit: int) -> list[tuple[int, tuple[int, ...], Group, Track]]:
    """In order of calling."""
    rows = []
    for group in groups:
        track = _track(group.site.caller.thread, group.site.caller.thread_name)
        rows += [(r[CALLED], r, group, track) for r in PACKED.iter_unpack(group.records.values)]
    rows.sort(key=itemgetter(0))
    return rows[max(len(rows) - limit, 0) :]


def _wait_lists(groups: list[Group]) -> dict[int, tuple[int, ...]]:
    found = defaultdict(list)
    for pairs in {id(g.records.wait_lists): g.records.wait_lists for g in groups}.values():
        for waiter, awaited in zip(pairs[::2], pairs[1::2], strict=True):
            found[waiter].append(awaited)
    return {waiter: tuple(awaited) for waiter, awaited in found.items()}
