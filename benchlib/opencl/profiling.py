"""`capture()`: turns profiling on for queues that other people's code makes."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from operator import index
from typing import Any

from benchlib.opencl.attach import attach, on_pyopencl
from benchlib.record.faults import warn_once
from benchlib.record.stack import active
from benchlib.record.undo import Undo

# Fixed by the OpenCL standard.
_PROFILING_ENABLE, _QUEUE_PROPERTIES = 1 << 1, 0x1093

_captures: set[object] = set()
_restore: list[Callable[[], None]] = []


def capture() -> Undo:
    """Turn profiling on for every queue made from now on, in libraries too.

    It holds until every call has been undone, by `.undo()` or by the end of its `with` block.
    While benchlib is off it does nothing.
    """
    if active.stacks is None:
        return Undo(lambda: None)
    try:
        import_module("pyopencl")
    except ImportError as error:
        warn_once("internals", f"pyopencl cannot be imported ({error}). Wall time still works.")
    return capture_when_imported()


def capture_when_imported() -> Undo:
    token = object()

    def undo() -> None:
        _captures.discard(token)
        if _restore and not _captures:
            _restore.pop()()

    attach()
    _captures.add(token)
    on_pyopencl(_patch)
    return Undo(undo)


def _patch() -> None:
    import pyopencl as cl

    from benchlib.opencl.constructors import wrap_init

    if _captures and not _restore:
        _restore.append(wrap_init(cl.CommandQueue, _make_queue))


def _make_queue(original: Callable[..., None], queue: Any, *args: Any, **kwargs: Any) -> None:
    import pyopencl as cl

    try:
        if not _captures:
            raise TypeError
        if len(args) > 2:
            original(queue, *args[:2], with_profiling(args[2]), *args[3:], **kwargs)
        else:
            properties = with_profiling(kwargs.get("properties"))
            original(queue, *args, **{**kwargs, "properties": properties})
    except (TypeError, ValueError, cl.Error):
        pass  # Let the program's own arguments succeed, or fail with their own error.
    else:
        if not queue.properties & _PROFILING_ENABLE:
            warn_once("capture", "the driver ignored the request for a queue with profiling")
        return
    original(queue, *args, **kwargs)


def with_profiling(properties: Any) -> int | list[int]:
    """`properties` is None, a bit field, or a list of keys and values that may end in 0."""
    if properties is None:
        return _PROFILING_ENABLE
    if not hasattr(properties, "__len__"):
        return index(properties) | _PROFILING_ENABLE
    items = list(properties)
    at = 0
    while at < len(items) and items[at] not in (0, _QUEUE_PROPERTIES):
        at += 2
    if at + 1 < len(items) and items[at] == _QUEUE_PROPERTIES:
        items[at + 1] |= _PROFILING_ENABLE
    else:
        items[at:at] = [_QUEUE_PROPERTIES, _PROFILING_ENABLE]
    return items
