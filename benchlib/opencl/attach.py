"""Attaches to pyopencl: at once if the program has imported it, else when it does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType

from benchlib.record.faults import warn_once
from benchlib.record.imports import when_imported

wanted = False
"""Whether anything has been billed, reset or captured in this process."""
_memory_wanted = False


def attach(*, memory: bool = False) -> None:
    """Observe pyopencl from now on. This never imports it."""
    global wanted, _memory_wanted
    if not wanted:
        wanted = True
        on_pyopencl(_observe)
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
