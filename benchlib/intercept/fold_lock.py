"""Held to take records from the stream, and to read or write what they are folded into.

It is no `threading.Lock`: Ctrl-C cannot leave it taken, and a signal handler cannot deadlock on it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TypeVar

from benchlib.runtime.originals import get_ident, now_ns, time

T = TypeVar("T")

patience_ns = 30_000_000_000

_holder: dict[str, list[int]] = {}


def run_locked(work: Callable[[], T], wait: bool = True) -> T | None:
    """Do `work` under the lock. None if it is not to be had, as in a handler that interrupts it."""
    claim, deadline = [get_ident()], now_ns() + wait * patience_ns
    try:
        while (holder := _holder.setdefault("thread", claim)) is not claim:
            if holder == claim or now_ns() >= deadline:
                return None
            time.sleep(0.0002)
        return work()
    finally:
        try:  # No call here, at which Ctrl-C could strike.
            if _holder["thread"] is claim:
                del _holder["thread"]
        except KeyError:
            pass


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_holder.clear)
