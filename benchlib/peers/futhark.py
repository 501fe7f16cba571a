"""Futhark's profiling report: from a snapshot, from JSON, and back to JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from benchlib.model.frozen import FrozenDict
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Command
from benchlib.peers import untrusted
from benchlib.peers.untrusted import Fault, expect, member, string

UNKNOWN = "unknown"
DEVICE_SPACE = "space 'device'"

microseconds = untrusted.number(0, 2**64 / 1000)
peaks = untrusted.object_of(untrusted.integer(0, 1 << 64))

_canonical = json.JSONEncoder(sort_keys=True, allow_nan=False).encode


def _tuple(events: Iterable[ProfilingEvent]) -> tuple[ProfilingEvent, ...]:
    return tuple(events)


def highest(peaks: Iterable[tuple[str, int]]) -> FrozenDict[str, int]:
    """The highest peak of each memory space."""
    return FrozenDict(sorted(peaks))


def _freeze(memory: Mapping[str, int]) -> FrozenDict[str, int]:
    return FrozenDict(memory)


def _sorted_items(memory: Mapping[str, int]) -> tuple[tuple[str, int], ...]:
    return tuple(sorted(memory.items()))


@attrs.frozen(order=True)
class ProfilingEvent:
    """One command, without stamps. Events compare by their fields, in this order."""

    name: str
    duration: float
    """In microseconds."""
    provenance: str = UNKNOWN
    """`file:LINE:COL-COL` or the like, several joined by `->`, or "unknown"."""
    details: Any = attrs.field(default=None, eq=_canonical, order=_canonical)
    """Any JSON value. Of a report from Futhark 0.25.6 to 0.25.31, its `description`."""

    @property
    def description(self) -> str:
        """The details as text, which is what those releases read."""
        if isinstance(self.details, dict):
            return "\n".join(f"{key}: {value}" for key, value in self.details.items())
        return "" if self.details is None else str(self.details)


@attrs.frozen(order=True)
class ProfilingReport:
    """Futhark's report of one run: its peak memory and its events."""

    events: tuple[ProfilingEvent, ...] = attrs.field(default=(), converter=_tuple)
    memory: FrozenDict[str, int] = attrs.field(
        default=FrozenDict(), converter=_freeze, eq=_sorted_items, order=_sorted_items
    )
    """The peak bytes of each memory space."""

    @classmethod
    def from_json(cls, data: str | bytes) -> ProfilingReport:
        """Read either generation. Bad input raises a `ValueError` that names the line or key."""
        with untrusted.reading("the report"):
            untrusted.check_size(len(data))
            text = data.removeprefix("\ufeff") if isinstance(data, str) else untrusted.decode(data)
            return read_report(untrusted.parse_json(text))

    def to_json(self) -> str:
        """An event to a line, with the keys of both generations."""
        encode = json.JSONEncoder(allow_nan=False).encode
        events = ",\n".join(
            encode({**attrs.asdict(event, recurse=False), "description": event.description})
            for event in self.events
        )
        return f'{{"memory": {encode(self.memory)}, "events": [\n{events}\n]}}\n'


def profiling_report(snapshot: Snapshot) -> ProfilingReport:
    """The commands of the timeline, and peak memory where it was measured."""
    peaks = (peak for process in snapshot.processes for peak in process.peak_bytes.items())
    memory = highest((DEVICE_SPACE if space == "device" else space, n) for space, n in peaks)
    return ProfilingReport((_event_of(c, snapshot) for c in snapshot.timeline.commands), memory)


def _event_of(command: Command, snapshot: Snapshot) -> ProfilingEvent:
    duration = command.duration_ns / 1e3
    if command.extra:
        said = json.loads(command.extra)
        return ProfilingEvent(
            command.name, duration, str(said.get("provenance", UNKNOWN)), said.get("details")
        )
    details = {
        "account": command.account,
        "queue": snapshot.devices[command.device].queues[command.queue].name,
        "kind": command.kind,
        "type": command.type,
        "global_size": command.global_size and list(command.global_size),
        "local_size": command.local_size and list(command.local_size),
        "bytes": command.nbytes,
    }
    known = {key: value for key, value in details.items() if value not in (None, ())}
    # With columns, since `futhark profile` silently writes nothing for a bare `file:LINE`.
    provenance = f"{at}:{at.column}-{at.end_column}" if (at := command.source) else UNKNOWN
    return ProfilingEvent(command.name, duration, provenance, known)


def read_report(document: object) -> ProfilingReport:
    memory = member(document, "memory", peaks)
    return ProfilingReport(member(document, "events", untrusted.list_of(_read_event)), memory)


def _read_event(value: object) -> ProfilingEvent:
    event = expect(dict, value)
    name, duration = member(event, "name", string), member(event, "duration", microseconds)
    if "description" in event and "details" not in event:
        provenance = member(event, "provenance", string) if "provenance" in event else UNKNOWN
        return ProfilingEvent(name, duration, provenance, member(event, "description", string))
    provenance = member(event, "provenance", string)
    return ProfilingEvent(name, duration, provenance, member(event, "details", _read_details))


def _read_details(details: object) -> object:
    try:
        _canonical(details)
    except ValueError:
        raise Fault("holds NaN or an infinity, which JSON does not allow") from None
    return details
