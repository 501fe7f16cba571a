"""Whose turn it is to fold commands or to read what folding writes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from threading import get_ident
from typing import TypeVar

T = TypeVar("T")

PATIENCE_S = 5.0

# Not a lock: Ctrl-C cannot leave it taken, and a signal handler cannot deadlock on it.
_holder: dict[str, list[int]] = {}


def if_free(work: Callable[..., T], *args: object) -> T | None:
    """Do `work` now, or not at all if it is someone else's turn."""
    claim = [get_ident()]
    try:
        return work(*args) if _holder.setdefault("turn", claim) is claim else None
    finally:
        if "turn" in _holder and _holder["turn"] is claim:
            del _holder["turn"]


def if_free_within(seconds: float, work: Callable[..., T], *args: object) -> T | None:
    """Wait for a turn, unless this very thread was interrupted in one. `work` is never None."""
    deadline = time.monotonic() + seconds
    while (done := if_free(work, *args)) is None:
        if _holder.get("turn") == [get_ident()] or time.monotonic() > deadline:
            break
        time.sleep(0.0001)
    return done


def when_free(work: Callable[[], T]) -> T:
    """Do `work` in a turn, or without one if none is to be had."""
    done = if_free_within(PATIENCE_S, lambda: (work(),))
    return done[0] if done else work()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_holder.clear)
