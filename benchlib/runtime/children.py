"""Starts another Python, and names what has ended it."""

from __future__ import annotations

import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from benchlib.runtime import windows

_WINDOWS_STATUSES = {
    0xC0000005: "STATUS_ACCESS_VIOLATION",
    0xC000001D: "STATUS_ILLEGAL_INSTRUCTION",
    0xC0000094: "STATUS_INTEGER_DIVIDE_BY_ZERO",
    0xC00000FD: "STATUS_STACK_OVERFLOW",
    0xC000013A: "STATUS_CONTROL_C_EXIT",
    0xC0000374: "STATUS_HEAP_CORRUPTION",
    0xC0000409: "STATUS_STACK_BUFFER_OVERRUN",
}


def start_python(
    words: list[str], env: Mapping[str, str], *, apart: bool = False, **options: Any
) -> subprocess.Popen[bytes]:
    """One that is `apart` outlives us, and does not get the terminal's Ctrl-C."""
    if base := windows.base_python():  # Or the pid would be the launcher's.
        env = {**env, "__PYVENV_LAUNCHER__": sys.executable}
    if apart:
        options.update(start_new_session=True)
        options.update(creationflags=getattr(subprocess, "DETACHED_PROCESS", 0))
    child = subprocess.Popen([base or sys.executable, *words], env=env, **options)
    if windows.IS_WINDOWS and not apart:
        windows.end_with_us(child._handle)  # type: ignore[attr-defined]
    return child


def cause_of_death(status: int) -> str | None:
    """The name of the signal, or of Windows' exception, that an exit status stands for."""
    with suppress(ValueError):
        if status < 0:
            return signal.Signals(-status).name
    return _WINDOWS_STATUSES.get(status)
