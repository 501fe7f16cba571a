"""The latest sleeps of a recording's threads, and how long the process has waited for others."""

from __future__ import annotations

import os
from collections import deque
from typing import TYPE_CHECKING

from benchlib.runtime import threads

if TYPE_CHECKING:
    from benchlib.model.join import Join, Until

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_WAITS_FOR_PROCESSES = tuple(
    os.path.join(_STANDARD_LIBRARY, name) for name in ("multiprocessing", "subprocess.py")
)
_WAITS_FOR_THREADS = os.path.join(_STANDARD_LIBRARY, "multiprocessing", "pool.py")
_POLLS_ITS_WORKERS = os.path.join("joblib", "parallel.py")

_Row = tuple[int, int, int, int | None, "Until"]
"""The fields of a `Join`, on the clock of the records."""


class JoinLog:
    def __init__(self, limit: int) -> None:
        self.idle_ns = 0
        """All the time in which the main thread slept until another process woke it."""
        self._timed: deque[_Row] = deque(maxlen=limit)
        self._sampled: deque[_Row] = deque(maxlen=limit)
        self._growing: dict[int, _Row] = {}
        """By thread, the sampled sleep that the next sample may lengthen."""

    def woke(
        self, thread: int, start_ns: int, end_ns: int, other: int | None, until: Until
    ) -> None:
        self._timed.append((thread, start_ns, end_ns, other, until))
        self._count(thread, end_ns - start_ns, until)

    def slept(self, thread: int, start_ns: int, end_ns: int, file: str) -> None:
        """Samples found a thread asleep, with its innermost Python frame in `file`."""
        for_process = file.startswith(_WAITS_FOR_PROCESSES) or file.endswith(_POLLS_ITS_WORKERS)
        until: Until = "process" if for_process and file != _WAITS_FOR_THREADS else "unknown"
        self._count(thread, end_ns - start_ns, until)
        if earlier := self._growing.get(thread):
            _, began_ns, ended_ns, _, was_until = earlier
            if ended_ns >= start_ns and was_until == until:
                start_ns = began_ns
            else:
                self._sampled.append(earlier)
        self._growing[thread] = thread, start_ns, end_ns, None, until

    def _count(self, thread: int, ns: int, until: Until) -> None:
        if until == "process" and thread == threads.main.ident:
            self.idle_ns += ns

    def clear(self) -> None:
        self._timed.clear()
        self._sampled.clear()
        self._growing.clear()

    def freeze(self, zero_ns: int) -> tuple[Join, ...]:
        from benchlib.model.join import Join  # `import benchlib` does not load attrs.

        timed, sampled = self._timed.copy(), (*self._sampled.copy(), *self._growing.copy().values())
        return tuple(
            Join(
                thread, max(start_ns - zero_ns, 0), end_ns - zero_ns, other, until, rows is sampled
            )
            for rows in (timed, sampled)
            for thread, start_ns, end_ns, other, until in rows
            if end_ns >= zero_ns
        )
