"""`track` and `name_queue`: naming what benchlib has seen, and adding what it has not."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import pyopencl as cl

from benchlib.model.kinds import classify
from benchlib.opencl.enqueue import admit, new_route
from benchlib.opencl.lanes import Lane, lane_of
from benchlib.opencl.stamps import END, QUEUED, START, delays_ns
from benchlib.record.commands import Command, DeviceBooks, device_books
from benchlib.record.stack import find_stack
from benchlib.record.turn import when_free

_TYPES = {code: name for name, code in vars(cl.command_type).items() if name.isupper()}


def name_queue(queue: Any, name: str) -> None:
    _check(queue, cl.CommandQueue, name)
    if find_stack() is not None:
        lane_of(queue).label.name = name


def track(event: Any, name: str | None) -> None:
    _check(event, cl.Event, "" if name is None else name)
    stack = find_stack()
    if stack is None:
        return
    if event.command_type == cl.command_type.USER:
        raise ValueError("a user event runs on no device, so there is nothing to track")
    tally, lane = stack.top.tally, lane_of(event.command_queue)
    books, type = device_books(stack.books), _TYPES.get(event.command_type, "UNKNOWN")

    def rename_if_known() -> bool:
        command = _find(books, lane, event, type)
        if command is not None and name is not None:
            _rename(command, name)
        return command is not None

    if not when_free(rename_if_known) and not tally.paused:
        kind, default = classify(type)
        route = new_route(stack, tally, lane, type, kind, default if name is None else name)
        route.track = None  # Nobody saw the call that enqueued it.
        route.operation.sized = False
        admit(Command(), route, lane, event)


def _check(value: object, cls: type, name: object) -> None:
    if not isinstance(value, cls):
        raise TypeError(f"expected a pyopencl.{cls.__name__}, not {type(value).__name__}")
    if not isinstance(name, str):
        raise TypeError(f"a name is a str, not {type(name).__name__}: {name!r}")


def _find(books: DeviceBooks, lane: Lane, event: Any, type: str) -> Command | None:
    """A driver reuses the address of a released event, so a timed command goes by its stamps."""
    command = lane.index.find(lane.pending, event.int_ptr)
    if command is not None and command.event is not None:
        return command

    candidates = []
    if lane.label.profiling and event.command_execution_status == 0:
        with suppress(cl.Error):
            stamps = tuple(map(event.get_profiling_info, (QUEUED, START, END)))
            candidates.append(books.timeline_index.find(books.timeline, stamps))
    candidates.append(books.untimed_index.find(books.untimed, event.int_ptr))
    for command in filter(None, candidates):
        if (command.route.label.device, command.route.type) == (lane.label.device, type):
            return command
    return None


def _rename(command: Command, name: str) -> None:
    """Move everything that the command has added so far over to the operation called `name`."""
    route = command.route
    old = route.operation
    new = route.books.operation(old.tally, name, old.kind, old.place)
    if new is old:
        return
    command.route = route.redirected(new)
    new.sized &= old.sized
    figures = {"count": 1, "nbytes": command.nbytes, "build_ns": route.build_ns or 0}
    figures["unseen_builds"] = route.build_ns is None
    if command.event is not None:
        figures["pending"] = 1
    elif command.end:
        delays = delays_ns(command.queued, command.submit, command.start)
        figures["queued_ns"], figures["submitted_ns"] = delays
        figures["warmup_ns"], figures["timed_bytes"] = command.warmup, command.nbytes
        route.ledger.rename(command.start, command.end, old.serial, new.serial)
        old.withdrawn.add(command.end - command.start)
        new.durations.add(command.end - command.start)
    else:
        old.outcomes[command.outcome] -= 1
        new.outcomes[command.outcome] += 1
    for figure, amount in figures.items():
        setattr(old, figure, getattr(old, figure) - amount)
        setattr(new, figure, getattr(new, figure) + amount)
