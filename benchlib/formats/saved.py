"""Saved runs: a whole snapshot as versioned JSON. docs/file-format.md describes it."""

from __future__ import annotations

import json
from itertools import pairwise
from operator import itemgetter
from typing import Any

import attrs

from benchlib.formats.schema import from_json, to_json
from benchlib.model import paths
from benchlib.model.account import commands_by_subtree
from benchlib.model.buckets import bucket_of
from benchlib.model.distribution import Distribution
from benchlib.model.errors import FormatError
from benchlib.model.series import Series
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Timeline
from benchlib.peers import untrusted
from benchlib.peers.untrusted import Fault, member

FORMAT = "benchlib"
VERSION = 1


def dumps(snapshot: Snapshot) -> str:
    document = {"format": FORMAT, "version": VERSION, **to_json(Snapshot, snapshot)}
    if snapshot.members:
        document["members"] = [to_json(Snapshot, each) for each in snapshot.members]
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"


def recognises(document: dict[str, Any]) -> bool:
    return document.get("format") == FORMAT


def read(document: dict[str, Any], timeline: bool = True) -> Snapshot:
    version = member(document, "version", untrusted.integer(1, 1 << 64))
    if version > VERSION:
        raise FormatError(
            f"saved by a newer benchlib, in version {version} of the format; "
            f"this one reads version {VERSION}. Upgrade benchlib."
        )
    if not timeline:
        return _snapshot(document | {"timeline": member(document, "timeline", _all_dropped)})
    snapshot = _snapshot(document)
    members = member({"members": []} | document, "members", untrusted.list_of(_snapshot))
    ids = {(process.id,) for process in snapshot.processes}
    for i, each in enumerate(members):
        is_known = tuple(process.id for process in each.processes) in ids
        _require(is_known, "should be one of the run's processes", "members", i, "processes")
    return attrs.evolve(snapshot, members=members)


def _snapshot(document: object) -> Snapshot:
    snapshot: Snapshot = from_json(Snapshot, document)
    _check_accounts(snapshot)
    _check_processes(snapshot)
    _check_devices(snapshot)
    _check_timeline(snapshot)
    depth_first = sorted(snapshot.accounts, key=lambda account: paths.split(account.path))
    counts = commands_by_subtree(depth_first)  # Earlier releases did not save these.
    accounts = (attrs.evolve(each, commands_total=counts[each.path]) for each in depth_first)
    return attrs.evolve(snapshot, accounts=tuple(accounts))


def _all_dropped(timeline: object) -> object:
    def dropped(table: str) -> int:
        kept = member(timeline, table, lambda rows: member(rows, "start_ns", _length))
        return kept + member(timeline, f"dropped_{table}", untrusted.integer(0, 1 << 64))

    counts = map(dropped, ("commands", "blocks", "waits"))
    return to_json(Timeline, Timeline((), (), (), next(counts), next(counts), next(counts)))


def _length(column: object) -> int:
    return len(untrusted.expect(list, column))


# The codec has checked each value by itself. Views also rely on how the values fit together.


def _require(condition: object, complaint: str, *keys: str | int) -> None:
    if not condition:
        raise Fault(complaint).under(*keys)


def _check_accounts(snapshot: Snapshot) -> None:
    first = {account.path: i for i, account in reversed(list(enumerate(snapshot.accounts)))}
    for i, account in enumerate(snapshot.accounts):
        path, at = account.path, ("accounts", i)
        _require(paths.resolve(path) == path, "is not an account's path", *at, "path")
        _require(first[path] == i, "is that of an earlier account", *at, "path")
        _require(paths.parent(path) in first, "has no parent among the accounts", *at, "path")
        _check_distribution(account.spans, *at, "spans")
        _check_series(account.series, *at, "series")
        for j, operation in enumerate(account.operations):
            where = (*at, "operations", j, "durations")
            _check_distribution(operation.durations, *where)
            _check_series(operation.series, *at, "operations", j, "series")
            for k, variant in enumerate(operation.variants):
                _check_distribution(variant.durations, *at, "operations", j, "variants", k)
            counted = operation.durations.count == operation.coverage.timed
            _require(counted, "should have one sample for each timed command", *where)


def _check_processes(snapshot: Snapshot) -> None:
    for i, process in enumerate(snapshot.processes):
        for j, history in enumerate(process.growing):
            _check_series(history.series, "processes", i, "growing", j, "series")


def _check_series(series: Series, *at: str | int) -> None:
    sound = series.window_ns and len(series.counts) == len(series.totals_ns)
    _require(sound, "should have a width, and a total for each count", *at)


def _check_distribution(durations: Distribution, *at: str | int) -> None:
    least, most, count = durations.min_ns, durations.max_ns, durations.count
    if least is None or most is None:
        sound = durations == Distribution()
    else:
        # By buckets, since the recorder may know an extreme no better after a `track`.
        buckets, total = durations.buckets, durations.total_ns
        sound = (
            count == sum(map(itemgetter(1), buckets)) > 0
            and bucket_of(least) <= min(buckets)[0] <= max(buckets)[0] <= bucket_of(most)
            and least * count <= total <= most * count
            and bucket_of(most) <= bucket_of(total)
        )
    _require(sound, "has a count, total, extremes and buckets that disagree", *at)


def _check_devices(snapshot: Snapshot) -> None:
    ids = {process.id for process in snapshot.processes}
    for i, device in enumerate(snapshot.devices):
        _require(device.process in ids, "is not the id of a process", "devices", i, "process")
        usable = device.peaks is None or 0 not in attrs.astuple(device.peaks)
        _require(usable, "should all be above 0", "devices", i, "peaks")
        if device.clock:
            points = device.clock.points
            rising = points and all(a[0] < b[0] and a[1] <= b[1] for a, b in pairwise(points))
            _require(rising, "should be one or more, rising", "devices", i, "clock", "points")


def _check_timeline(snapshot: Snapshot) -> None:
    timeline, accounts = snapshot.timeline, {paths.ROOT, *snapshot}

    def fault(table: str, column: str, row: int, complaint: str) -> Fault:
        return Fault(complaint).under("timeline", table, column, row)

    for table in ("commands", "blocks", "waits", "markers", "builds", "objects"):
        for i, row in enumerate(getattr(timeline, table)):
            if row.account not in accounts:
                raise fault(table, "account", i, "is not among the accounts")
            if (row.start_ns is None) != (row.end_ns is None):
                raise fault(table, "end_ns", i, "should be null exactly where start_ns is")
            if row.start_ns is not None and row.end_ns < row.start_ns:
                raise fault(table, "end_ns", i, "is before its start")

    for table in ("commands", "markers"):
        for i, command in enumerate(getattr(timeline, table)):
            if command.device >= len(snapshot.devices):
                raise fault(table, "device", i, "is not the index of a device")
            if command.queue >= len(snapshot.devices[command.device].queues):
                raise fault(table, "queue", i, "is not the index of one of its device's queues")
    moments = [ns for call in timeline.in_mpi for ns in call]
    _require(moments == sorted(moments), "should be in order, and apart", "timeline", "in_mpi")
    for i, join in enumerate(timeline.joins):
        if join.end_ns < join.start_ns:
            raise fault("joins", "end_ns", i, "is before its start")

    for i, extra in enumerate(dict.fromkeys(command.extra for command in timeline.commands)):
        try:
            untrusted.expect(dict, untrusted.parse_json(extra or "{}"))
        except FormatError:
            complaint = "should be the text of a JSON object"
            raise Fault(complaint).under("timeline", "commands", "extra", "values", i) from None
