"""The hot path for commands: entering one in the books as it is enqueued."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any

import pyopencl as cl

from benchlib.model.kinds import Kind
from benchlib.opencl import fold
from benchlib.opencl.builds import KernelLabel, is_new_shape, label_of
from benchlib.opencl.lanes import MAX_PENDING, Lane, busy, lane_of
from benchlib.record.books import Tally
from benchlib.record.commands import Command, Route, Sizes, device_books
from benchlib.record.compiled import slow_path, twin
from benchlib.record.faults import absorb, warn_once
from benchlib.record.provenance import caller, place_of
from benchlib.record.stack import Stack, active, find_stack

MAX_CACHED_ROUTES = 4_096

_LAUNCH_ARGUMENTS = ("queue", "kernel", "global_work_size", "local_work_size")


@twin
def launcher(original: Callable[..., Any], busy: dict[Lane, None], limit: int) -> Any:
    """`enqueue_nd_range_kernel`, observed. The core is handed what it cannot import."""

    def launch(*args: Any, **kwargs: Any) -> Any:
        stack = find_stack()
        if stack is None or stack.top.tally.paused:
            return original(*args, **kwargs)
        tally, clock, command = stack.top.tally, stack.books.clock, Command()
        command.called = clock()
        try:
            event = original(*args, **kwargs)
            command.returned = clock()
            admit_launch(stack, tally, command, event, args, kwargs)
        except BaseException as error:
            if hasattr(command, "returned") or not refused(error):
                count_interrupted(tally, command)
            raise
        return event

    return launch


def refused(error: BaseException) -> bool:
    """Whether an enqueue itself raised, and not a signal's handler as it returned."""
    trace = error.__traceback__
    directly = trace is None or trace.tb_next is None
    return isinstance(error, cl.Error | TypeError) or (directly and isinstance(error, Exception))


@slow_path
def count_interrupted(tally: Tally, command: Command) -> None:
    if not hasattr(command, "route"):
        tally.owner.interrupted += 1


@slow_path
def admit_launch(
    stack: Stack,
    tally: Tally,
    command: Command,
    event: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> None:
    try:
        if len(args) < 4:
            args += tuple(kwargs[name] for name in _LAUNCH_ARGUMENTS[len(args) :])
        lane, kernel, frame = lane_of(args[0]), label_of(args[1]), caller()
        line = (id(frame.f_code), frame.f_lasti) if frame else (0, 0)
        key = (tally, lane.label, kernel, *line, _sizes(args[2]), _sizes(args[3]))
        route = stack.routes.get(key) or _launch_route(stack, key, lane, kernel, event)
        if route.numbers is not None:
            command.number = next(route.numbers)
        admit(command, route, lane, event)
    except Exception as error:
        absorb(error)
        count_interrupted(tally, command)


def _sizes(sizes: Any) -> Sizes:
    return None if sizes is None else tuple(map(int, sizes))


def _launch_route(
    stack: Stack, key: tuple[Any, ...], lane: Lane, kernel: KernelLabel, event: Any
) -> Route:
    tally = key[0]
    global_size, local_size = key[-2:]
    # With `allow_empty_ndrange`, an empty launch enqueues a marker.
    if 0 in (*global_size, *(local_size or ())) and event.command_type == cl.command_type.MARKER:
        return new_route(stack, tally, lane, "MARKER", "sync", "marker")

    route = new_route(stack, tally, lane, "NDRANGE_KERNEL", "kernel", kernel.name)
    route.global_size, route.local_size = global_size, local_size
    operation, device = route.operation, lane.label.device
    route.numbers = stack.launches.setdefault((operation.name, device), count(1))
    never_launched = device not in kernel.launched
    # PoCL compiles for each local size, and derives that from the global one if need be.
    route.first = is_new_shape(kernel, device, local_size or ("global", *global_size))
    if not route.first:
        return cache_route(stack, key, route)
    if never_launched:
        route.build_ns = kernel.build_ns
        operation.build_ns += kernel.build_ns or 0
        operation.unseen_builds += kernel.build_ns is None
    return route


def route_for(stack: Stack, tally: Tally, lane: Lane, type: str, kind: Kind, name: str) -> Route:
    """The route of any command but a launch, for the wrappers in `hooks`."""
    frame = caller(2)
    line = (id(frame.f_code), frame.f_lasti) if frame else (0, 0)
    key = (tally, lane.label, type, name, *line)
    return stack.routes.get(key) or cache_route(
        stack, key, new_route(stack, tally, lane, type, kind, name)
    )


def new_route(stack: Stack, tally: Tally, lane: Lane, type: str, kind: Kind, name: str) -> Route:
    books, frame = device_books(tally.books), caller()
    operation = books.operation(tally, name, kind, place_of(frame))
    operation.sized &= kind not in ("kernel", "sync")
    route = Route(books, operation, type, lane.label)
    route.track = stack.thread_track
    route.code = frame and frame.f_code
    return route


def cache_route(stack: Stack, key: object, route: Route) -> Route:
    if len(stack.routes) >= MAX_CACHED_ROUTES:
        stack.routes.clear()
    stack.routes[key] = route
    return route


def admit(command: Command, route: Route, lane: Lane, event: Any) -> None:
    """Count a command, and hold its event if that will have stamps."""
    operation = route.operation
    if not route.timed:
        count_out(command, route, "sync" if operation.kind == "sync" else "no_profiling", event)
    elif len(lane.pending) >= MAX_PENDING:
        warn_once("pending", f"commands past {MAX_PENDING:,} unfinished on a queue are not timed")
        count_out(command, route, "over_limit", event)
    else:
        # A copy's event pins its host array and waits in its destructor, which programs rely on.
        # The program must stay its only owner, so we hold a plain twin.
        command.event = event if type(event) is cl.Event else cl.Event.from_int_ptr(event.int_ptr)
        if route.first:
            fold.first_launches.add(command)
        command.route = route
        operation.count += 1
        operation.pending += 1
        operation.nbytes += command.nbytes
        lane.pending += (command,)
        busy[lane] = None

    active.countdown -= 1
    if active.countdown <= 0:
        fold.fold()


def count_out(command: Command, route: Route, outcome: str, event: Any) -> None:
    operation = route.operation
    command.address = event.int_ptr if event else 0
    command.event, command.outcome = None, outcome
    command.route = route
    operation.count += 1
    operation.nbytes += command.nbytes
    operation.outcomes[outcome] += 1
    route.books.untimed.append(command)
