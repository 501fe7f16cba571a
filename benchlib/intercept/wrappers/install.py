"""Puts a wrapper around every function of pyopencl that enqueues, waits or builds."""

from __future__ import annotations

from functools import cache
from importlib import import_module

import pyopencl as cl

from benchlib.intercept import stream
from benchlib.intercept.wrappers import builds, calls, memory, profiling, queues, specs
from benchlib.intercept.wrappers.constructors import wrap_init
from benchlib.runtime.imports import replace_everywhere


@cache
def install() -> None:
    """Everything is looked up before anything is patched, so it is all or nothing."""
    _cl = import_module("pyopencl._cl")
    present = {name: spec for name, spec in specs.OPTIONAL.items() if hasattr(_cl, name)}
    functions: list[tuple[object, object]] = [
        (getattr(_cl, name), calls.enqueueing(getattr(_cl, name), *spec))
        for name, spec in (specs.REQUIRED | present).items()
    ]
    functions += [(_cl.wait_for_events, calls.waiting(_cl.wait_for_events, "wait"))]
    methods: list[tuple[type, str, object]] = [
        (cl.CommandQueue, "finish", calls.waiting(cl.CommandQueue.finish, "finish")),
        (cl.CommandQueue, "flush", calls.flushing(cl.CommandQueue.flush)),
        (cl.Event, "wait", calls.waiting(cl.Event.wait, "wait")),
    ]
    for (owner, name), spec in specs.METHODS.items():
        if cls := getattr(_cl, owner, None):
            methods.append((cls, name, calls.enqueueing(getattr(cls, name), *spec)))

    profiling.install()
    builds.install()
    for method in methods:
        setattr(*method)
    replace_everywhere(functions)
    stream.source = queues.WrapperSource()
    stream.on_change.append(_follow_settings)
    _follow_settings()


def _follow_settings() -> None:
    if stream.settings.memory:
        _wrap_memory()


@cache
def _wrap_memory() -> None:
    classes: list[type] = [cl.Buffer, cl.Image]
    releases: list[tuple[type, str]] = [(cl.MemoryObject, "release")]
    if hasattr(cl, "SVMAllocation"):
        classes.append(cl.SVMAllocation)
        releases += [(cl.SVMAllocation, "release"), (cl.SVMAllocation, "enqueue_release")]
    for cls in classes:
        wrap_init(cls, memory.allocate)
    for cls, name in releases:
        setattr(cls, name, memory.releasing(getattr(cls, name)))
