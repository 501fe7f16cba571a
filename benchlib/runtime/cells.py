"""A cell is one integer in memory: the number of the account that a thread is in.

Blocks write it and the loader layer reads it, which it can then do without the GIL.
intercept/native/callers.c has the same two special values.
"""

from collections.abc import Callable

UNBILLED = 0
"""The thread is paused, or benchlib is off."""
DEFAULT = -1
"""The thread has no stack in the current benchmark, so `default` holds its account."""


def cell(value: int) -> memoryview:
    made = memoryview(bytearray(8)).cast("q")
    made[0] = value
    return made


default = cell(UNBILLED)
UNREAD = cell(UNBILLED)
"""For a stack that nobody follows, so that the hot path always has somewhere to write."""

task_lookups: list[tuple[Callable[..., object], ...]] = []
"""How the layer finds the running task, whose cell is in `Thread.task_cells`. For each scheduler,
functions written in C: the first takes no argument, and each further one the result so far."""
