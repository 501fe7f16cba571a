"""Threads that stand still for something other than OpenCL."""

from __future__ import annotations

from typing import Literal

import attrs

from benchlib.model.optional import optional

Until = Literal["thread", "woken", "process", "timer", "unknown", "exited"]


@attrs.frozen
class Join:
    """One sleep of a thread: in `Thread.join`, `time.sleep`, a lock, a queue, a pipe and so on."""

    thread: int
    start_ns: int
    end_ns: int
    other: int | None
    """The thread that ended the sleep, if that is known."""
    until: Until = optional("thread")
    """What ended it: being "woken" by a thread or a callback; another "process"; a "timer"; or, if
    "unknown", any of those or a file. "exited" is no sleep, but marks the end of the thread. Old
    runs have "thread" for a `Thread.join`."""
    sampled: bool = optional(False)
    """Its start and end are only as exact as the samples."""
    running: tuple[int, ...] = optional(())
    """If there is no `other`, the threads that ran as it ended, and so may have woken it."""
    late_ns: int = optional(0)
    """How much sooner it may have ended: the time since the last sample that saw it asleep."""
    cpu_ns: int = optional(0)
    """If not 0, it lies between two samples that found the thread awake, which used only this much
    CPU time between them. The rest of that time was calls of OpenCL, or sleep."""
