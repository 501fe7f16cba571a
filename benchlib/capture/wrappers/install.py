"""Puts a wrapper around every function of pyopencl that enqueues, waits or builds."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import pyopencl as cl

from benchlib.capture import stream
from benchlib.capture.wrappers import builds, calls, memory, profiling, queues, specs
from benchlib.capture.wrappers.constructors import wrap_init
from benchlib.runtime.imports import replace_everywhere

Undoing = Callable[[], None]

_optional: dict[str, list[Undoing]] = {}
"""Those of the wrappers that are in place only while a setting asks for them."""


def install() -> None:
    """Everything is looked up before anything is patched, so it is all or nothing."""
    _cl = import_module("pyopencl._cl")
    present = {name: spec for name, spec in specs.OPTIONAL.items() if hasattr(_cl, name)}
    functions: list[tuple[object, object]] = [
        (getattr(_cl, name), calls.enqueueing(getattr(_cl, name), spec))
        for name, spec in (specs.REQUIRED | present).items()
    ]
    functions += [
        (_cl.wait_for_events, calls.waiting(_cl.wait_for_events, "wait")),
        (cl.link_program, builds.building(cl.link_program)),
    ]
    methods: list[tuple[type, str, object]] = [
        (cl.CommandQueue, "finish", calls.waiting(cl.CommandQueue.finish, "finish")),
        (cl.CommandQueue, "flush", calls.flushing(cl.CommandQueue.flush)),
        (cl.Event, "wait", calls.waiting(cl.Event.wait, "wait")),
        (cl.Program, "build", builds.building(cl.Program.build)),
        (cl.Program, "compile", builds.building(cl.Program.compile)),
        (cl.Program, "all_kernels", builds.listing_kernels(cl.Program.all_kernels)),
    ]
    for (owner, name), spec in specs.METHODS.items():
        if cls := getattr(_cl, owner, None):
            methods.append((cls, name, calls.enqueueing(getattr(cls, name), spec)))

    wrap_init(cl.Kernel, builds.make_kernel)
    for method in methods:
        setattr(*method)
    replace_everywhere(functions)
    stream.sources["wrappers"] = queues.WrapperSource()
    stream.on_change.append(_follow_settings)
    _follow_settings()


def _follow_settings() -> None:
    for setting, wrap in (("profiling", _wrap_queues), ("memory", _wrap_memory)):
        wanted = getattr(stream.settings, setting)
        if wanted and setting not in _optional:
            _optional[setting] = wrap()
        elif not wanted:
            for undo in reversed(_optional.pop(setting, [])):
                undo()


def _wrap_queues() -> list[Undoing]:
    return [wrap_init(cl.CommandQueue, profiling.make_queue)]


def _wrap_memory() -> list[Undoing]:
    classes: list[type] = [cl.Buffer, cl.Image]
    releases: list[tuple[type, str]] = [(cl.MemoryObject, "release")]
    if hasattr(cl, "SVMAllocation"):
        classes.append(cl.SVMAllocation)
        releases += [(cl.SVMAllocation, "release"), (cl.SVMAllocation, "enqueue_release")]
    return [
        *(wrap_init(cls, memory.allocate) for cls in classes),
        *(_replace(cls, name, memory.releasing(getattr(cls, name))) for cls, name in releases),
    ]


def _replace(cls: Any, name: str, method: object) -> Undoing:
    original = getattr(cls, name)

    def undo() -> None:
        if getattr(cls, name) is method:  # Otherwise someone has wrapped ours, which must stay.
            setattr(cls, name, original)

    setattr(cls, name, method)
    return undo
