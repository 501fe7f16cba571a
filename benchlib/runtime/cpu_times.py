"""The CPU time of another thread, on each operating system."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from benchlib.runtime.originals import time

if TYPE_CHECKING or sys.platform != "linux":
    import ctypes

STEP_NS = 0 if sys.platform == "linux" else 15_625_000
"""Windows and macOS add to a running thread's time only at the scheduler's ticks."""


def of_thread(ident: int, native_id: int | None) -> int | None:
    """In ns. None if it has ended, or the system does not tell."""
    with suppress(OSError, AttributeError):
        if sys.platform == "linux":
            # Without `pthread_getcpuclockid`, which can crash on a thread that has just ended.
            return None if native_id is None else time.clock_gettime_ns(~native_id << 3 | 6)
        return _on_windows(ident) if sys.platform == "win32" else _on_macos(ident)
    return None


def _on_windows(ident: int) -> int | None:
    system = _system()
    query_limited_information = 0x800
    if not (handle := system.OpenThread(query_limited_information, 0, ctypes.c_ulong(ident))):
        return None
    _, _, in_kernel, in_program = times = [ctypes.c_int64() for _ in range(4)]
    is_read = system.GetThreadTimes(ctypes.c_void_p(handle), *map(ctypes.byref, times))
    system.CloseHandle(ctypes.c_void_p(handle))
    return 100 * int(in_kernel.value + in_program.value) if is_read else None


def _on_macos(ident: int) -> int | None:
    """The thread's basic info begins with two times, each in seconds and microseconds."""
    system = _system()
    basic_info, fields, count = 3, (ctypes.c_int * 10)(), ctypes.c_uint(10)
    port = system.pthread_mach_thread_np(ctypes.c_void_p(ident))  # 0 if it has ended.
    if not port or system.thread_info(port, basic_info, fields, ctypes.byref(count)):
        return None
    return int((fields[0] + fields[2]) * 10**9 + (fields[1] + fields[3]) * 1_000)


@cache
def _system() -> Any:
    """Its functions keep the GIL, so that no thread goes on while it is looked at."""
    return ctypes.PyDLL("kernel32" if sys.platform == "win32" else None)
