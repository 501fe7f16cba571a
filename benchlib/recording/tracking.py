"""`track`: renaming a command that benchlib has seen, and adding one that it has not."""

from __future__ import annotations

from contextlib import suppress
from itertools import chain
from typing import Any

import attrs

from benchlib.capture import fold_lock, stream
from benchlib.capture.records import EVENT, START
from benchlib.model.kinds import COMMAND_TYPES
from benchlib.recording import fold
from benchlib.recording.activity import Activity
from benchlib.recording.recording import Recording
from benchlib.recording.timeline import Group
from benchlib.runtime.faults import absorb


def track(recording: Recording, source: stream.RecordSource, event: Any, name: str | None) -> None:
    def rename_or_adopt() -> None:
        pending = (each.find(event) for each in list(stream.sources.values()))
        command = next(filter(None, pending), None)
        if command is None:
            stream.take_and_read(pending=False)
            if not _rename_folded(fold.activity_of(recording), event, name):
                command = source.adopt(event)
        if command is not None and name is not None:
            fold.new_names[command] = name

    try:
        fold_lock.patiently(rename_or_adopt)
    except Exception as error:  # On Intel's runtime, the event of a released queue.
        absorb(error)
    stream.deliver()


def _rename_folded(activity: Activity, event: Any, name: str | None) -> bool:
    """A driver reuses a released event's address, so a timed command goes by its stamps too."""
    timeline, type = activity.timeline, COMMAND_TYPES.get(event.command_type, "UNKNOWN")
    start = _start_stamp(event)
    untimed = chain(timeline.untimed.newest_first(), timeline.markers.newest_first())
    for groups, group in chain(timeline.timed.newest_first() if start else (), untimed):
        column, wanted = (START, start) if group.site.outcome == "timed" else (EVENT, event.int_ptr)
        if group.site.type == type and wanted in (values := group.records[column]):
            one, rest = group.records.take_out(values.index(wanted))
            if one[EVENT][0] == event.int_ptr:
                if name is not None and name != group.name:
                    groups.remove(group)
                    groups += [attrs.evolve(group, records=rest)] if rest else []
                    groups.append(_rename(activity, attrs.evolve(group, records=one), name))
                return True
    return False


def _start_stamp(event: Any) -> int:
    with suppress(Exception):  # pyopencl's, if the command has no stamps.
        if event.command_execution_status == 0:
            return int(event.profile.start)
    return 0


def _rename(activity: Activity, old: Group, name: str) -> Group:
    """Move all that a command has added to the totals over to another name."""
    totals = activity.totals
    new = attrs.evolve(old, name=totals.name_within_limit(old.account, name, old.site.kind))
    totals.add_commands(old, -1)
    totals.add_commands(new)
    if old.site.outcome == "timed" and old.queue:
        numbers = activity.number(old), activity.number(new)
        activity.devices[old.queue[0]].rename(old.records[START][0], *numbers)
    return new
