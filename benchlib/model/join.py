"""Threads that wait for threads."""

from __future__ import annotations

import attrs


@attrs.frozen
class Join:
    """A thread stood still for another: in `Thread.join`, or on a condition, event or future."""

    thread: int
    start_ns: int
    end_ns: int
    other: int | None
    """Known only for `Thread.join`."""
