"""Joins accounts, capture and folding, when benchlib is first used."""

from __future__ import annotations

from collections.abc import Callable

from benchlib.accounts.stacks import current_number
from benchlib.intercept import attach as sources
from benchlib.intercept import fold_lock, stream
from benchlib.runtime.faults import warn_once

attached = False
"""Whether anything has been billed, reset or captured in this process."""
on_attach: list[Callable[[], None]] = []


def attach() -> bool:
    """Start the stream of records, and its folding. False where benchlib cannot run."""
    if not attached:
        if not sources.has_gil():
            warn_once("gil", "nothing is recorded without the GIL. Run Python with -X gil=1.")
            return False
        fold_lock.run_locked(_attach)  # No thread may run ahead, or its commands would go unseen.
    return True


def _attach() -> None:
    global attached
    if not attached:
        from benchlib.recording.fold import fold

        stream.current_account = current_number
        stream.readers[:] = [fold]
        try:
            sources.attach()
        finally:
            attached = True
        for callback in on_attach:
            callback()
