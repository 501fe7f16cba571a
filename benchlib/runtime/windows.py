"""What Windows has in the place of signals, process groups and a terminal's defaults."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any

IS_WINDOWS = os.name == "nt"
LAST_WORD_MS = 5000
"""How long a process that is to be terminated may take to save."""

_QUERY_LIMITED_INFORMATION, _ERROR_INVALID_PARAMETER, _STILL_ACTIVE = 0x1000, 87, 259
_JOB_EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE, _SILENT_BREAKAWAY_OK = 9, 0x2000, 0x1000
_EVENT_MODIFY_AND_WAIT, _INFINITE = 0x100002, -1
_VIRTUAL_TERMINAL_PROCESSING = 4

if IS_WINDOWS:
    ctypes: Any = import_module("ctypes")
    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)  # Its handles fit an int.


def base_python() -> str | None:
    """The real Python, if `sys.executable` is only a virtual environment's launcher of it."""
    base: str = getattr(sys, "_base_executable", sys.executable)
    return base if IS_WINDOWS and base != sys.executable else None


@cache
def ancestors() -> list[int]:
    """The pids of this process, of the launchers that started it, and of their parent."""
    pids = [os.getpid(), os.getppid()]
    while base_python() and (parent := _parent_of_launcher(pids[-1])) and parent not in pids:
        pids.append(parent)
    return pids


def _parent_of_launcher(pid: int) -> int | None:
    file, basics = ctypes.create_unicode_buffer(1 << 15), (ctypes.c_size_t * 6)()
    with _closing(_kernel32.OpenProcess(_QUERY_LIMITED_INFORMATION, False, pid)) as process:
        room = ctypes.c_ulong(len(file))
        _kernel32.QueryFullProcessImageNameW(process, 0, file, ctypes.byref(room))
        query = ctypes.WinDLL("ntdll").NtQueryInformationProcess
        query(process, 0, basics, ctypes.sizeof(basics), None)
    folders = {os.path.dirname(os.path.realpath(each)) for each in (file.value, sys.executable)}
    return basics[5] if len(folders) == 1 else None


def has_ended(pid: int) -> bool:
    with _closing(_kernel32.OpenProcess(_QUERY_LIMITED_INFORMATION, False, pid)) as process:
        if not process:  # Or it is another user's.
            return bool(ctypes.get_last_error() == _ERROR_INVALID_PARAMETER)
        status = ctypes.c_ulong(_STILL_ACTIVE)
        _kernel32.GetExitCodeProcess(process, ctypes.byref(status))
        return bool(status.value != _STILL_ACTIVE)


def end_with_us(process: int) -> None:
    """Have Windows kill this child, but not its own children, however we end."""
    _kernel32.AssignProcessToJobObject(_job(), process)


@cache
def _job() -> int:
    job: int = _kernel32.CreateJobObjectW(None, None)
    limits = (ctypes.c_uint32 * (36 if sys.maxsize > 1 << 32 else 28))()
    limits[4] = _KILL_ON_JOB_CLOSE | _SILENT_BREAKAWAY_OK
    _kernel32.SetInformationJobObject(job, _JOB_EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
    return job


def warn_before_terminating() -> Callable[[], object]:
    """No process can catch its termination, which is how a pool ends its workers.

    So from now on, a child that this process terminates is warned first, and is given the time to
    answer. Returns a function, written in C, that waits for such a warning to this process.
    """
    winapi: Any = import_module("_winapi")
    terminate = winapi.TerminateProcess

    def warn_and_terminate(process: int, status: int) -> None:
        pid = _kernel32.GetProcessId(process)
        with (
            _closing(_open_event("warned", pid)) as warned,
            _closing(_open_event("answered", pid)) as answered,
        ):
            if _kernel32.SetEvent(warned):
                either = (ctypes.c_void_p * 2)(answered, process)
                _kernel32.WaitForMultipleObjects(2, either, False, LAST_WORD_MS)
        terminate(process, status)

    winapi.TerminateProcess = warn_and_terminate
    _own_event("answered")
    return partial(_kernel32.WaitForSingleObject, _own_event("warned"), _INFINITE)


def answer_warning() -> None:
    _kernel32.SetEvent(_own_event("answered"))


@cache
def _own_event(name: str) -> int:
    return int(_kernel32.CreateEventW(None, True, False, f"benchlib-{ancestors()[-2]}-{name}"))


def _open_event(name: str, pid: int) -> int:
    return int(_kernel32.OpenEventW(_EVENT_MODIFY_AND_WAIT, False, f"benchlib-{pid}-{name}"))


def allow_escapes(descriptor: int) -> bool:
    """A console prints escape sequences as they are, until it is told to obey them."""
    console, mode = import_module("msvcrt").get_osfhandle(descriptor), ctypes.c_ulong()
    return bool(
        _kernel32.GetConsoleMode(console, ctypes.byref(mode))
        and _kernel32.SetConsoleMode(console, mode.value | _VIRTUAL_TERMINAL_PROCESSING)
    )


@contextmanager
def _closing(handle: int) -> Iterator[int]:
    try:
        yield handle
    finally:
        if handle:
            _kernel32.CloseHandle(handle)
