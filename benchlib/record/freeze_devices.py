"""Turns the device side of the books into frozen values."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from operator import attrgetter

import attrs

from benchlib.analysis.clock import align
from benchlib.model import timeline as model
from benchlib.model.account import Operation, pool
from benchlib.model.buckets import bucket_bounds
from benchlib.model.coverage import Coverage
from benchlib.model.device import Device, Queue
from benchlib.model.distribution import Distribution
from benchlib.model.frozen import FrozenDict
from benchlib.model.paths import OTHER
from benchlib.model.process import Build
from benchlib.model.source import Source
from benchlib.record.books import Tally
from benchlib.record.commands import BlameKey, Command, DeviceBooks, OperationTally
from benchlib.record.ledger import Ledger
from benchlib.record.meter import Meter
from benchlib.record.provenance import Place
from benchlib.record.turn import when_free

_track = lru_cache(maxsize=1024)(model.Track)


@attrs.frozen
class DeviceSide:
    operations: Mapping[Tally, tuple[Operation, ...]] = attrs.Factory(dict)
    devices: tuple[Device, ...] = ()
    blames: tuple[model.Blame, ...] = ()
    builds: tuple[Build, ...] = ()
    left_out: Counter[str] = attrs.Factory(Counter)
    timeline: model.Timeline = model.Timeline()


def freeze_devices(books: DeviceBooks, timeline: bool) -> DeviceSide:
    # Only copying is done in the turn, so that other threads can soon fold again.
    def copy() -> tuple[list[tuple[Tally, Operation]], list[Ledger], list[Command]]:
        kept = list(books.timeline)
        durations = cache(lambda: _durations_by_operation(kept))
        return (
            [
                (tally.tally, _operation(tally, durations))
                for tally in list(books.operations.values())
                if tally.count
            ],
            [ledger.copy() for ledger in list(books.ledgers.values())],
            kept,
        )

    operations, ledgers, kept = when_free(copy)
    by_account = defaultdict(list)
    for tally, operation in operations:
        by_account[tally].append(operation)
    timed = sum(operation.coverage.timed for _, operation in operations)
    commands = sorted(kept, key=attrgetter("route.ledger.index", "start")) if timeline else []
    waits = sorted(books.waits.copy(), key=attrgetter("start")) if timeline else []

    devices = []
    for ledger in ledgers:
        samples = (command for command in kept if command.route.ledger.index == ledger.index)
        devices.append(ledger.sweep().describe(freeze_device(books, ledger, samples)))

    return DeviceSide(
        operations={tally: pool(items) for tally, items in by_account.items()},
        devices=tuple(devices),
        blames=_blames({**books.blames}),
        builds=tuple(
            Build(digest, b.kernels, b.count, b.total_ns, b.repeats, b.repeat_ns, source(b.place))
            for digest, b in sorted(books.builds.items())
        ),
        left_out=Counter(commands=sum(op.count for _, op in operations if op.name == OTHER)),
        timeline=model.Timeline(
            commands=tuple(map(freeze_command, commands)),
            waits=tuple(
                model.Wait(
                    wait.account,
                    wait.call,
                    wait.start - books.started,
                    wait.end - books.started,
                    _track(*wait.track),
                    _blames(wait.blames),
                )
                for wait in waits
            ),
            dropped_commands=max(timed - len(commands), 0),
            dropped_waits=max(books.wait_count - len(waits), 0),
        ),
    )


def freeze_device(books: DeviceBooks, ledger: Ledger, samples: Iterable[Command]) -> Device:
    """The device without its figures, with a clock that fits `samples`."""
    zero = books.started
    return Device(
        ledger.label.name,
        process=books.id,
        platform=ledger.label.platform,
        driver=ledger.label.driver,
        queues=tuple(
            Queue(default if label.name is None else label.name, label.profiling, label.in_order)
            for label, default in ledger.queues[:]
        ),
        clock=align(
            (c.queued, c.called - zero, c.returned - zero) for c in samples if c.route.track
        ),
    )


def freeze_command(command: Command) -> model.Command:
    route = command.route
    operation, zero, track = route.operation, route.books.started, route.track
    return model.Command(
        operation.name,
        operation.kind,
        command.end - command.start,
        account=operation.tally.path,
        type=route.type,
        device=route.ledger.index,
        queue=route.queue,
        queued_ns=command.queued,
        submit_ns=command.submit,
        start_ns=command.start,
        end_ns=command.end,
        called_ns=max(command.called - zero, 0) if track else None,
        returned_ns=max(command.returned - zero, 0) if track else None,
        track=_track(*track) if track else None,
        source=source(operation.place),
        nbytes=command.nbytes or None,
        global_size=route.global_size,
        local_size=route.local_size,
        number=command.number or None,
        build_ns=route.build_ns,
        warmup_ns=command.warmup,
    )


@lru_cache(maxsize=4096)
def source(place: Place | None) -> Source | None:
    return Source(*place) if place else None


def distribution(meter: Meter) -> Distribution:
    total, squares, shortest, longest, buckets = meter.read()
    if not buckets:
        return Distribution()
    count = sum(buckets.values())
    return Distribution(count, total, squares, shortest, longest, tuple(sorted(buckets.items())))


def _operation(
    tally: OperationTally, kept: Callable[[], Mapping[OperationTally, list[int]]]
) -> Operation:
    count, pending, nbytes, outcomes = tally.count, tally.pending, tally.nbytes, {**tally.outcomes}
    durations, withdrawn = distribution(tally.durations), distribution(tally.withdrawn)
    if withdrawn.count:
        durations = _without(durations, withdrawn, kept()[tally])
    # What is left over was being folded when Ctrl-C struck.
    interrupted = max(count - pending - durations.count - sum(outcomes.values()), 0)
    place = source(tally.place)
    return Operation(
        tally.name,
        tally.kind,
        Coverage(timed=durations.count, pending=pending, interrupted=interrupted, **outcomes),
        durations,
        nbytes=nbytes if tally.sized else None,
        timed_bytes=tally.timed_bytes,
        queued_ns=tally.queued_ns,
        submitted_ns=tally.submitted_ns,
        warmup_ns=tally.warmup_ns,
        build_ns=None if tally.unseen_builds else tally.build_ns,
        sources=FrozenDict({place: count} if place else {}),
    )


def _durations_by_operation(commands: list[Command]) -> Mapping[OperationTally, list[int]]:
    durations = defaultdict(list)
    for command in commands:
        durations[command.route.operation].append(command.end - command.start)
    return durations


def _without(whole: Distribution, part: Distribution, kept: list[int]) -> Distribution:
    """The extremes are exact if the timeline has the rest, and else within their buckets."""
    if len(kept) == whole.count - part.count:
        return Distribution.of(kept)
    buckets = sorted((Counter(dict(whole.buckets)) - Counter(dict(part.buckets))).items())
    return Distribution(
        whole.count - part.count,
        whole.total_ns - part.total_ns,
        whole.squares - part.squares,
        max(whole.min_ns or 0, bucket_bounds(buckets[0][0])[0]),
        min(whole.max_ns or 0, bucket_bounds(buckets[-1][0])[1]),
        tuple(buckets),
    )


def _blames(times: Mapping[BlameKey, int]) -> tuple[model.Blame, ...]:
    ordered = sorted(times.items(), key=lambda item: (-item[1], item[0]))
    return tuple(model.Blame(*key, ns) for key, ns in ordered)
