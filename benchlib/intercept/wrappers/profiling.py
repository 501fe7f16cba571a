"""Turns profiling on for queues that other people's code makes, as native/queues.c does."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from ctypes import CFUNCTYPE, POINTER, c_int32, c_uint32, c_uint64, c_void_p, cast
from functools import cache
from operator import index
from typing import Any

import pyopencl as cl

from benchlib.intercept import stream
from benchlib.intercept.wrappers.constructors import wrap_init
from benchlib.runtime.faults import warn_once

# Fixed by the OpenCL standard.
_PROFILING_ENABLE, _QUEUE_PROPERTIES, _SET_PROPERTY_SLOT = 1 << 1, 0x1093, 13
_SetProperty = CFUNCTYPE(c_int32, c_void_p, c_uint64, c_uint32, c_void_p)


@cache
def install() -> None:
    wrap_init(cl.CommandQueue, _make_queue)


def _make_queue(original: Callable[..., None], queue: Any, *args: Any, **kwargs: Any) -> None:
    given = args[2] if len(args) > 2 else kwargs.get("properties")
    # If this fails, the program's own arguments succeed, or fail with their own error.
    with suppress(TypeError, ValueError, cl.Error):
        if stream.settings.profiling and (properties := _with_profiling(given)) is not None:
            if len(args) > 2:
                original(queue, *args[:2], properties, *args[3:], **kwargs)
            else:
                original(queue, *args, **{**kwargs, "properties": properties})
            if not queue.properties & _PROFILING_ENABLE:
                warn_once("capture", "the driver ignored the request for a queue with profiling")
            # A program that never bills need not pay.
            queue._benchlib_added = bool(stream.source) or not _switch_profiling(queue, False)
            return
    original(queue, *args, **kwargs)
    queue._benchlib_left_alone = True


def has_it_added(queue: Any) -> bool:
    """Whether its profiling is our doing. It is turned on now, where that can still be done."""
    if queue.properties & _PROFILING_ENABLE:
        return getattr(queue, "_benchlib_added", False)
    wanted = stream.settings.profiling and not hasattr(queue, "_benchlib_left_alone")
    return wanted and _switch_profiling(queue, True)


def _switch_profiling(queue: Any, on: bool) -> bool:
    """pyopencl lacks `clSetCommandQueueProperty`, but a handle begins with its driver's table."""
    with suppress(cl.Error):
        if queue.device.platform.name == "NVIDIA CUDA":
            function = cast(queue.int_ptr, POINTER(POINTER(c_void_p)))[0][_SET_PROPERTY_SLOT]
            if function:
                return not _SetProperty(function)(queue.int_ptr, _PROFILING_ENABLE, on, None)
    return False


def _with_profiling(properties: Any) -> int | list[int] | None:
    """None if they have it. They are None, a bit field, or keys and values that may end in 0."""
    if not hasattr(properties, "__len__"):
        bits = 0 if properties is None else index(properties)
        return None if bits & _PROFILING_ENABLE else bits | _PROFILING_ENABLE
    items = list(properties)
    at = 0
    while at < len(items) and items[at] not in (0, _QUEUE_PROPERTIES):
        at += 2
    if at + 1 < len(items) and items[at] == _QUEUE_PROPERTIES:
        items[at + 1] |= _PROFILING_ENABLE
    else:
        items[at:at] = [_QUEUE_PROPERTIES, _PROFILING_ENABLE]
    return None if items == list(properties) else items
