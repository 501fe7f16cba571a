"""Counts the bytes of buffers, images and SVM allocations for as long as they live."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import pyopencl as cl

from benchlib.opencl.constructors import wrap_init
from benchlib.record.books import Books
from benchlib.record.faults import absorb
from benchlib.record.stack import find_stack


class _Allocation:
    """Kept in the `__dict__` of a memory object, since those cannot be weakly referenced."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.books = Books  # Module globals are gone when the last buffers die.
        Books.live_bytes += nbytes

    def __del__(self) -> None:
        self.books.live_bytes -= self.nbytes


def install() -> None:
    wrap_init(cl.Buffer, _allocate)
    wrap_init(cl.Image, _allocate)
    releases: list[tuple[type, str]] = [(cl.MemoryObject, "release")]
    if hasattr(cl, "SVMAllocation"):
        wrap_init(cl.SVMAllocation, _allocate)
        releases += [(cl.SVMAllocation, "release"), (cl.SVMAllocation, "enqueue_release")]
    for cls, name in releases:
        setattr(cls, name, _observed_release(getattr(cls, name)))


def _allocate(original: Callable[..., None], memory: Any, *args: Any, **kwargs: Any) -> None:
    original(memory, *args, **kwargs)
    stack = find_stack()
    if stack is None or not stack.books.options.memory:
        return
    try:
        if isinstance(memory, cl.Image) and memory.type == cl.mem_object_type.IMAGE1D_BUFFER:
            return  # It is a view of a buffer that has been counted.
        nbytes, tally, books = memory.size, stack.top.tally, stack.books
        memory._benchlib_allocation = _Allocation(nbytes)
        books.peak_bytes = max(books.peak_bytes, Books.live_bytes)
        if not tally.paused:
            tally.owner.allocated_bytes += nbytes
    except Exception as error:
        absorb(error)


def _observed_release(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def release(memory: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(memory, *args, **kwargs)
        vars(memory).pop("_benchlib_allocation", None)
        return result

    return release
