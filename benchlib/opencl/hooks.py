"""The wrappers that go around pyopencl's functions, but for launches and builds."""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any

import pyopencl as cl

from benchlib.opencl import fold, leaves
from benchlib.opencl.builds import observed_build
from benchlib.opencl.enqueue import (
    admit,
    count_interrupted,
    count_out,
    launcher,
    refused,
    route_for,
)
from benchlib.opencl.lanes import MAX_PENDING, Lane, busy, lane_of
from benchlib.opencl.patching import Function, wrap_all
from benchlib.opencl.waits import DropNotice, Wait
from benchlib.record.books import Tally
from benchlib.record.commands import Command
from benchlib.record.faults import absorb
from benchlib.record.stack import Stack, find_stack

_FAILED_IN_WAIT_LIST = -14


def install() -> None:
    flush = _observed_flush(cl.CommandQueue.flush)
    wrap_all(
        launch=lambda original: launcher(original, busy, MAX_PENDING),
        leaf=_observed_leaf,
        wait=_observed_wait,
        build=observed_build,
    )
    cl.CommandQueue.flush = flush  # type: ignore[method-assign]


def _observed_leaf(original: Function, leaf: leaves.Leaf) -> Function:
    def book(stack: Stack, tally: Tally, command: Command, arguments: leaves.Arguments) -> None:
        """Without a "result" among the arguments, the command has failed."""
        try:
            result: Any = arguments.get("result")
            event = result[1] if isinstance(result, tuple) else result
            lane = _lane(arguments, event)
            route = route_for(stack, tally, lane, leaf.type, leaf.kind, leaf.name(arguments))
            nbytes = None if result is None else leaf.nbytes(arguments)
            route.operation.sized &= nbytes is not None
            command.nbytes = nbytes or 0
            if isinstance(result, tuple):
                result[0].base._benchlib = lane  # Its unmap goes to this queue by default.
            if result is None:
                count_out(command, route, "failed", None)
            else:
                admit(command, route, lane, event)
                if type(event) is cl.NannyEvent and not leaf.blocks(arguments):
                    with suppress(AttributeError):  # Old ones have no `__dict__`.
                        event._benchlib = DropNotice(command)  # type: ignore[attr-defined]
        except Exception as error:
            absorb(error)
            count_interrupted(tally, command)

    @functools.wraps(original)
    def enqueue(*args: Any, **kwargs: Any) -> Any:
        stack = find_stack()
        if stack is None or stack.top.tally.paused:
            return original(*args, **kwargs)
        tally, clock, command = stack.top.tally, stack.books.clock, Command()
        arguments = leaf.bind(args, kwargs)
        wait = None
        if leaf.blocks(arguments):
            wait = Wait(stack, leaf.default_name, _label(arguments.get("queue")))
        returned = None
        try:
            if wait:
                wait.begin()
            command.called = clock()
            arguments["result"] = result = original(*args, **kwargs)
            command.returned = returned = clock()
            book(stack, tally, command, arguments)
        except BaseException as error:
            if returned is not None or not refused(error):
                count_interrupted(tally, command)
            elif wait and isinstance(error, cl.Error) and error.code == _FAILED_IN_WAIT_LIST:
                book(stack, tally, command, arguments)
            raise
        finally:
            if wait:
                wait.finish(returned)
        return result

    return enqueue


def _label(queue: Any) -> Any:
    """Without touching the queue, which warns once `with queue:` has ended."""
    lane = getattr(queue, "_benchlib", None)
    return lane.label if isinstance(lane, Lane) else None


def _lane(arguments: leaves.Arguments, event: Any) -> Lane:
    queue = arguments.get("queue")
    if queue is not None:
        return lane_of(queue)
    # The event is the last resort, since dropping the queue that it returns is a flush.
    return getattr(arguments["self"], "_benchlib", None) or lane_of(event.command_queue)


def _observed_wait(original: Function, call: str) -> Function:
    @functools.wraps(original)
    def block(*args: Any, **kwargs: Any) -> Any:
        stack = find_stack()
        if stack is None or stack.top.tally.paused:
            result = original(*args, **kwargs)
            fold.fold()
            return result
        wait = Wait(stack, call, _label(args[0]) if args else None)
        try:
            wait.begin()
            return original(*args, **kwargs)
        finally:
            wait.finish()

    return block


def _observed_flush(original: Function) -> Function:
    @functools.wraps(original)
    def flush(self: Any) -> None:
        original(self)
        fold.fold()

    return flush
