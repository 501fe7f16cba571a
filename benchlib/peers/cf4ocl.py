"""What cf4ocl's profiler reports: events, instants, aggregates, overlaps and durations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, Literal, TypeVar

import attrs

from benchlib.analysis.operations import operations
from benchlib.model.device import Device
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import duration, share
from benchlib.render.sheet import PLAIN, Sheet
from benchlib.render.text import visible

T = TypeVar("T")


@attrs.frozen
class Event:
    """One timed command. Its stamps are its device's own, or None where a file lacks them."""

    id: int
    """Its index in `snapshot.timeline.commands`."""
    name: str
    type: str | None
    """The OpenCL command type, such as "READ_BUFFER"."""
    queue: str
    device: int
    """An index into `snapshot.devices`."""
    queued_ns: int | None
    submit_ns: int | None
    start_ns: int | None
    end_ns: int | None
    duration_ns: int


@attrs.frozen
class Instant:
    """The start or the end of the event with this `id`."""

    id: int
    name: str
    queue: str
    device: int
    edge: Literal["start", "end"]
    instant_ns: int


@attrs.frozen
class Aggregate:
    """All the timed commands of one name, in every account."""

    name: str
    count: int
    time_ns: int
    share: float | None
    """Of the summed time of all commands. None if that is zero."""


@attrs.frozen
class Overlap:
    """How long commands of two names, which may be equal, ran at once on one device."""

    names: tuple[str, str]
    duration_ns: int


@attrs.frozen
class Durations:
    """The run's device time, summed and effective, beside its elapsed time."""

    sum_ns: int | None
    """None if there were commands and none was timed."""
    effective_ns: int | None
    """The union of each device's intervals, summed over the devices."""
    elapsed_ns: int | None
    device_share: float | None
    """The share of the elapsed time in which a device was busy; of several devices, the mean."""
    exact: bool
    """False if the effective time and the overlaps are lower bounds."""

    @property
    def host_share(self) -> float | None:
        return None if self.device_share is None else max(1 - self.device_share, 0.0)


def events(
    snapshot: Snapshot,
    by: Literal["name", "type", "queue", "queued", "submit", "start", "end"] = "start",
    *,
    descending: bool = False,
) -> list[Event]:
    """The commands of the timeline. Those that lack what they are sorted by come last."""
    found = []
    for index, c in enumerate(snapshot.timeline.commands):
        queue = snapshot.devices[c.device].queues[c.queue].name
        stamps = c.queued_ns, c.submit_ns, c.start_ns, c.end_ns
        found.append(Event(index, c.name, c.type, queue, c.device, *stamps, c.duration_ns))
    keys: dict[str, Callable[[Event], Any]] = {
        **{name: attrgetter(name) for name in ("name", "type", "queue")},
        **{name: _stamp(f"{name}_ns") for name in ("queued", "submit", "start", "end")},
    }
    return _ordered(found, keys, by, descending)


def instants(
    snapshot: Snapshot, by: Literal["instant", "id"] = "instant", *, descending: bool = False
) -> list[Instant]:
    """A start and an end for each event that has stamps."""
    found = []
    for e in events(snapshot):
        if e.start_ns is not None and e.end_ns is not None:
            found.append(Instant(e.id, e.name, e.queue, e.device, "start", e.start_ns))
            found.append(Instant(e.id, e.name, e.queue, e.device, "end", e.end_ns))
    keys = {"instant": _stamp("instant_ns"), "id": lambda i: (i.id, i.edge == "end")}
    return _ordered(found, keys, by, descending)


def aggregates(
    snapshot: Snapshot, by: Literal["name", "time"] = "time", *, descending: bool | None = None
) -> dict[str, Aggregate]:
    """By name, for the whole run. Unless told, times descend and names ascend."""
    counts, times = Counter[str](), Counter[str]()
    for operation in operations(snapshot):
        if operation.coverage.timed:
            counts[operation.name] += operation.coverage.timed
            times[operation.name] += operation.device_ns
    whole = times.total()
    found = (Aggregate(n, counts[n], ns, ns / whole if whole else None) for n, ns in times.items())
    keys = {"name": attrgetter("name"), "time": attrgetter("time_ns")}
    ordered = _ordered(found, keys, by, by == "time" if descending is None else descending)
    return {aggregate.name: aggregate for aggregate in ordered}


def overlaps(
    snapshot: Snapshot,
    by: Literal["name", "duration"] = "duration",
    *,
    descending: bool | None = None,
) -> list[Overlap] | None:
    """For the whole run; None without stamps. Unless told, durations descend and names ascend."""
    summed = Counter[tuple[str, str]]()
    for device in snapshot.devices:
        summed.update(device.overlaps)
    found = (Overlap(*item) for item in sorted(summed.items()))
    keys = {"name": attrgetter("names"), "duration": attrgetter("duration_ns")}
    ordered = _ordered(found, keys, by, by == "duration" if descending is None else descending)
    return ordered if ordered or durations(snapshot).effective_ns is not None else None


def durations(snapshot: Snapshot) -> Durations:
    """The summed, the effective and the elapsed time of the whole run."""
    coverage = snapshot.coverage
    unknown = coverage.missing and not coverage.timed
    effective_ns, share = occupancy(snapshot, attrgetter("busy_ns"))
    return Durations(
        None if unknown else sum(account.device_ns for account in snapshot.accounts),
        effective_ns,
        snapshot.elapsed_ns,
        share,
        all(device.exact for device in snapshot.devices),
    )


def occupancy(
    snapshot: Snapshot, union_ns: Callable[[Device], int | None]
) -> tuple[int | None, float | None]:
    """A union summed over the devices, and its share of the time that they were there to use."""
    coverage = snapshot.coverage
    if not coverage.timed:
        return (None, None) if coverage.missing else (0, 0.0 if snapshot.elapsed_ns else None)
    used = [d for d in snapshot.devices if d.sum_ns or union_ns(d) is not None]
    elapsed = {process.id: process.elapsed_ns for process in snapshot.processes}
    busy = [ns for device in used if (ns := union_ns(device)) is not None]
    available = [ns for device in used if (ns := elapsed.get(device.process))]
    if not used or len(busy) < len(used):
        return None, None
    return sum(busy), sum(busy) / sum(available) if len(available) == len(used) else None


def _stamp(name: str) -> Callable[[Any], tuple[int, int] | None]:
    """The key to sort by this stamp: by device first, since each has a clock of its own."""
    return lambda item: None if (ns := getattr(item, name)) is None else (item.device, ns)


def _ordered(
    items: Iterable[T], keys: Mapping[str, Callable[[T], Any]], by: str, descending: bool
) -> list[T]:
    if by not in keys:
        raise BenchlibError(f"cannot sort by {by!r}; choose from {', '.join(keys)}")
    key, items = keys[by], list(items)
    known = sorted((item for item in items if key(item) is not None), key=key, reverse=descending)
    return known + [item for item in items if key(item) is None]


def view(
    snapshot: Snapshot,
    aggregates: Iterable[Aggregate],
    overlaps: Iterable[Overlap] | None,
    sheet: Sheet = PLAIN,
) -> list[str]:
    """The lines of the `queues` view. The caller sorts its two tables."""
    totals = durations(snapshot)
    named = [
        (visible(a.name), f"{a.count:,}", duration(a.time_ns), share(a.share, 1))
        for a in aggregates
    ]
    pairs = [(visible(" + ".join(o.names)), duration(o.duration_ns)) for o in overlaps or ()]
    if pairs:
        overlapping = sheet.table([("overlap", "time"), *pairs])
    elif overlaps is None:
        overlapping = ["Overlaps are unknown: the commands have no stamps."]
    else:
        overlapping = ["No commands overlapped."]

    bound = "" if totals.exact else "≥"
    figures = [
        ("summed device time", duration(totals.sum_ns)),
        ("effective device time", bound + duration(totals.effective_ns)),
        ("elapsed", duration(totals.elapsed_ns)),
        ("  on the device", bound + share(totals.device_share, 1)),
        ("  on the host alone", share(totals.host_share, 1)),
    ]
    table = [*sheet.table([("command", "count", "time", "share"), *named]), ""] if named else []
    return [*table, *overlapping, "", *sheet.table(figures)]
