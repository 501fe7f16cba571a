"""Attaches to pyopencl: at once if the program has imported it, else when it does."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from threading import get_ident
from types import ModuleType
from typing import NamedTuple

from benchlib.record.faults import warn_once
from benchlib.record.imports import when_imported
from benchlib.record.turn import PATIENCE_S

wanted = False
"""Whether anything has been billed, reset or captured in this process."""
_memory_wanted = False


class _Claim(NamedTuple):
    """Who attaches, and until when other threads wait for that."""

    pid: int
    thread: int
    deadline: float


_claims: dict[str, _Claim] = {}


def attach(*, memory: bool = False) -> None:
    """Observe pyopencl from now on. This never imports it."""
    global wanted, _memory_wanted
    mine = _Claim(os.getpid(), get_ident(), time.monotonic() + PATIENCE_S)
    first = _claims.setdefault("first", mine)
    if first is mine:
        try:
            on_pyopencl(_observe)
        finally:
            wanted = True
    elif first.pid == mine.pid and first.thread != mine.thread:
        # This thread's commands would go unseen if it ran ahead.
        while not wanted and time.monotonic() < first.deadline:
            time.sleep(0.001)
    if memory and not _memory_wanted:
        _memory_wanted = True
        on_pyopencl(_observe_memory)


def on_pyopencl(patch: Callable[[], None]) -> None:
    def attempt(module: ModuleType) -> None:
        try:
            patch()
        except (AttributeError, ImportError, LookupError, TypeError) as error:
            version = getattr(sys.modules.get("pyopencl"), "VERSION_TEXT", "")
            warn_once(
                "internals",
                f"pyopencl {version} is not built as benchlib expects ({error}). "
                "Wall time still works; device figures may be missing.",
            )

    if not sys.is_finalizing():
        when_imported("pyopencl", attempt)


def _observe() -> None:
    from benchlib.opencl import hooks

    hooks.install()


def _observe_memory() -> None:
    from benchlib.opencl import memory

    memory.install()
