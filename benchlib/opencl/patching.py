"""Puts a wrapper around every function of pyopencl that enqueues, waits or builds."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import pyopencl as cl

from benchlib.opencl import leaves
from benchlib.record.imports import replace_everywhere

Function = Callable[..., Any]


def wrap_all(
    *,
    launch: Callable[[Function], Function],
    leaf: Callable[[Function, leaves.Leaf], Function],
    wait: Callable[[Function, str], Function],
    build: Callable[[Function], Function],
) -> None:
    """Everything is looked up before anything is patched, so it is all or nothing."""
    _cl = import_module("pyopencl._cl")
    present = {name: each for name, each in leaves.OPTIONAL.items() if hasattr(_cl, name)}
    functions: list[tuple[object, object]] = [
        (getattr(_cl, name), leaf(getattr(_cl, name), each))
        for name, each in (leaves.REQUIRED | present).items()
    ]
    functions += [
        (_cl.enqueue_nd_range_kernel, launch(_cl.enqueue_nd_range_kernel)),
        (_cl.wait_for_events, wait(_cl.wait_for_events, "wait")),
        (cl.link_program, build(cl.link_program)),
    ]
    methods: list[tuple[type, str, Function]] = [
        (cl.CommandQueue, "finish", wait(cl.CommandQueue.finish, "finish")),
        (cl.Event, "wait", wait(cl.Event.wait, "wait")),
        (cl.Program, "build", build(cl.Program.build)),
        (cl.Program, "compile", build(cl.Program.compile)),
    ]
    for (owner, name), each in leaves.METHODS.items():
        if cls := getattr(_cl, owner, None):
            methods.append((cls, name, leaf(getattr(cls, name), each)))

    for cls, name, method in methods:
        setattr(cls, name, method)
    replace_everywhere(functions)
