"""Tells budgets of each command, build and wait, whatever the state of the benchmark.

These wrappers go around those of `hooks`, and only once a budget is used. So they also see what
is paused or off, and a program without budgets does not pay for them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyopencl as cl

from benchlib.opencl.leaves import Leaf
from benchlib.opencl.patching import Function, wrap_all

Expense = tuple[str, str, int | None]
"""What it counts towards ("launches", "transfers", "builds" or "waits"), its name and its bytes."""


def install(watchers: Sequence[Callable[[Expense], None]]) -> None:
    """From now on, each call that succeeds is told to whoever is in `watchers` at the time."""

    def tapped(original: Function, expenses: Callable[..., Iterable[Expense]]) -> Function:
        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if watchers:
                for expense in expenses(args, kwargs, result):
                    for watcher in tuple(watchers):
                        watcher(expense)
            return result

        return call

    wrap_all(
        launch=lambda original: tapped(original, _launch),
        leaf=lambda original, leaf: tapped(original, functools.partial(_command, leaf)),
        wait=lambda original, name: tapped(original, lambda *_: [("waits", name, 0)]),
        build=lambda original: tapped(original, lambda *_: [("builds", original.__name__, 0)]),
    )


def _launch(args: tuple[Any, ...], kwargs: dict[str, Any], event: Any) -> Iterator[Expense]:
    # With `allow_empty_ndrange`, an empty launch enqueues a marker.
    if event.command_type != cl.command_type.MARKER:
        yield "launches", (args[1] if len(args) > 1 else kwargs["kernel"]).function_name, 0


def _command(
    leaf: Leaf, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> Iterator[Expense]:
    arguments = leaf.bind(args, kwargs) | {"result": result}
    if leaf.kind == "transfer":
        yield "transfers", leaf.name(arguments), leaf.nbytes(arguments)
    if leaf.blocks(arguments):
        yield "waits", leaf.name(arguments), 0
