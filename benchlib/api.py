"""The functions that act on the current benchmark, or on pyopencl's objects."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from benchlib.record.benchmark import TIMEOUT_S, Only, get_benchmark

if TYPE_CHECKING:
    import pyopencl as cl

    from benchlib.model.snapshot import Snapshot

E = TypeVar("E", bound="cl.Event")


def enable(only: Only = None) -> None:
    """Turn billing on: for every account, or for those that globs or a predicate admit."""
    get_benchmark().enable(only)


def disable() -> None:
    """Bill no further blocks or commands. What has begun is still billed to its end."""
    get_benchmark().disable()


def reset(
    *, cpu: bool | None = None, memory: bool | None = None, timeline: int | None = None
) -> None:
    """Start a new recording, and attach to pyopencl. An option that is not given stays as it was.

    `cpu` adds CPU time and `memory` device allocations. `timeline` is how many of the latest
    commands, blocks and waits are kept singly.
    """
    get_benchmark().reset(cpu=cpu, memory=memory, timeline=timeline)


def flush(timeout: float = TIMEOUT_S) -> None:
    """Flush the queues, and fold commands as they finish for up to `timeout` seconds."""
    get_benchmark().flush(timeout)


def snapshot(timeout: float = TIMEOUT_S, *, timeline: bool = True) -> Snapshot:
    """Everything so far as frozen data, after a `flush`. Open blocks count up to now."""
    return get_benchmark().snapshot(timeout, timeline=timeline)


def print(file: TextIO | None = None, *, timeout: float = TIMEOUT_S, **options: Any) -> None:
    """Show the table on `file` or stdout. Silent while benchlib is off.

    sort:       "time" (the default), "wall", "self", "device", "calls" or "name"
    depth:      how many levels of accounts to show
    threshold:  hide rows under this percentage of both wall and device time
    stats:      add min, median, mean, p95, max and deviation for each call and command
    sources:    add the file and line behind each row
    width:      the terminal's by default, and 80 elsewhere
    color:      on for a terminal by default, unless NO_COLOR is set
    """
    get_benchmark().print(file, timeout=timeout, **options)


def save(
    path: str | os.PathLike[str],
    snapshot: Snapshot | None = None,
    *,
    format: str | None = None,
    **options: Any,
) -> None:
    """Write `snapshot`, or the run so far. The format follows the extension unless it is given."""
    chosen = get_benchmark().snapshot() if snapshot is None else snapshot
    from benchlib.formats.writing import write

    write(chosen, path, format, **options)


def track(event: E, name: str | None = None) -> E:
    """Rename a command that benchlib has seen, or add one that a native library enqueued."""
    from benchlib.opencl import tracking

    tracking.track(event, name)
    return event


def name_queue(queue: cl.CommandQueue, name: str) -> None:
    """Give a queue the name that reports and pictures show."""
    from benchlib.opencl import tracking

    tracking.name_queue(queue, name)
