"""Threads that stand still for something other than OpenCL."""

from __future__ import annotations

from typing import Literal

import attrs

from benchlib.model.optional import optional

Until = Literal["thread", "woken", "process", "unknown"]


@attrs.frozen
class Join:
    """A thread slept: in `Thread.join`, on a condition, event or future, or for any other cause."""

    thread: int
    start_ns: int
    end_ns: int
    other: int | None
    """The thread that ended the sleep, if that is known."""
    until: Until = optional("thread")
    """What ended it: the end of a "thread"; being "woken" by a thread, a callback or a file;
    another "process"; or, if "unknown", perhaps only the passing of time."""
    sampled: bool = optional(False)
    """Its start and end are only as exact as the samples."""
