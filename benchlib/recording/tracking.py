"""`track`: renaming a command that benchlib has seen, and adding one that it has not."""

from __future__ import annotations

from typing import Any

from benchlib.intercept import fold_lock, stream
from benchlib.intercept.records import EVENT, ID, START
from benchlib.model.kinds import COMMAND_TYPES
from benchlib.recording import fold
from benchlib.recording.activity import RECENT_GROUPS
from benchlib.recording.recording import Recording
from benchlib.recording.window import Chunk, Group, Window
from benchlib.runtime import ticks
from benchlib.runtime.faults import absorb, raise_unless_ours, warn_once

_TOO_LATE = (
    f"track() could not rename a command that more than {RECENT_GROUPS:,} others have followed. "
    "Call it sooner after the enqueue."
)


def track(recording: Recording, source: stream.RecordSource, event: Any, name: str | None) -> None:
    def rename_or_adopt() -> None:
        if (command := source.find(event)) is None:
            stream.take_and_read(pending=False)
            activity = fold.activity_of(recording)
            if (found := _find(activity.window, event)) is None:
                command = source.adopt(event)
            elif name is not None and not activity.rename(*found, name):
                warn_once("track", _TOO_LATE)
        if command is not None and name is not None:
            fold.new_names[command] = name

    try:
        fold_lock.run_locked(rename_or_adopt)
    except Exception as error:  # On Intel's runtime, the event of a released queue.
        absorb(error)
    stream.deliver()


def _find(window: Window, event: Any) -> tuple[Chunk, int] | None:
    """The chunk and the id of the event's command.

    A driver reuses a released event's address, so a timed command goes by its START too.
    """
    type, start = COMMAND_TYPES.get(event.command_type, "UNKNOWN"), _start_stamp(event)
    for timed in (True, False) if start else (False,):
        for chunk in reversed(window.commands.chunks):
            for group in chunk.groups:
                if group.site.type == type and group.is_timed == timed:
                    records = group.records
                    wanted = _in_ns(start, group) if timed else event.int_ptr
                    if wanted in (values := records[START if timed else EVENT]):
                        at = values.index(wanted)
                        if records[EVENT][at] == event.int_ptr:
                            return chunk, records[ID][at]
    return None


def _in_ns(stamp: int, group: Group) -> int:
    queue = group.site.queue
    return ticks.units[queue.device.address].converted(stamp) if queue else stamp


def _start_stamp(event: Any) -> int:
    try:
        if event.command_execution_status == 0:
            return int(event.profile.start)
    except Exception as error:  # pyopencl's, if the command has no stamps.
        raise_unless_ours(error)
    return 0
