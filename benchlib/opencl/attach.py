"""Attaches to pyopencl: at once if the program has imported it, else when it does."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from threading import get_ident
from types import ModuleType

from benchlib.record.faults import warn_once
from benchlib.record.imports import when_imported
from benchlib.record.turn import PATIENCE_S

wanted = False
"""Whether anything has been billed, reset or captured in this process."""
_memory_wanted = False
_installer: dict[str, tuple[int, int, float]] = {}
"""The process and thread that attached, and until when others wait for it to finish."""


def attach(*, memory: bool = False) -> None:
    """Observe pyopencl from now on. This never imports it."""
    global wanted, _memory_wanted
    claim = (os.getpid(), get_ident(), time.monotonic() + PATIENCE_S)
    first = _installer.setdefault("claim", claim)
    if first is claim:
        try:
            on_pyopencl(_observe)
        finally:
            wanted = True
    # Another thread is at it, and this one's commands would go unseen if it ran ahead.
    while (
        not wanted and first[0] == claim[0] and first[1] != claim[1] and time.monotonic() < first[2]
    ):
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
