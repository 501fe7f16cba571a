"""Records buffers, images and SVM allocations as they are made and released."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import pyopencl as cl

from benchlib.intercept import writer
from benchlib.intercept.records import Caller, Record, Site
from benchlib.intercept.wrappers import callers, queues
from benchlib.runtime import cells
from benchlib.runtime.faults import absorb
from benchlib.runtime.originals import now_ns

_NOBODY = Caller(cells.UNBILLED, 0, "", ())


def _write(caller: Caller, nbytes: int) -> None:
    now = now_ns()
    writer.write(Site(caller, "allocation", ""), Record(writer.new_id(), now, now, nbytes))


class _Allocation:
    """Kept in the `__dict__` of a memory object, since those cannot be weakly referenced."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not finalizing():
            _write(_NOBODY, -self.nbytes)


def allocate(original: Callable[..., None], memory: Any, *args: Any, **kwargs: Any) -> None:
    original(memory, *args, **kwargs)
    caller = callers.current()
    try:
        if isinstance(memory, cl.Image) and memory.type == cl.mem_object_type.IMAGE1D_BUFFER:
            return  # It is a view of a buffer that has been counted.
        _write(caller or _NOBODY, memory.size)
        memory._benchlib_allocation = _Allocation(memory.size)
    except Exception as error:
        absorb(error)
    queues.after_call()


def releasing(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def release(memory: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(memory, *args, **kwargs)
        vars(memory).pop("_benchlib_allocation", None)
        return result

    return release
