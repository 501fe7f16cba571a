"""What the operating system has counted for this process. Only Linux tells all of it."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from io import FileIO
from typing import NamedTuple

from benchlib.runtime import compiled
from benchlib.runtime.originals import time

if sys.platform == "linux":
    import resource

FEW_THREADS, ALL_THREADS = 16, 1 << 30
"""Each costs a file to read. The threads of a pool wait about alike, so a few speak for all."""

_watch = compiled.load("benchlib.runtime._watch")


class Usage(NamedTuple):
    """As in a `Process`, but since its start."""

    cpu_ns: int
    system_ns: int
    faulted_bytes: int | None
    queued_ns: dict[str, int | None]
    """By thread. None for those that were not read."""

    def since(self, before: Usage) -> tuple[int, int, int | None, int]:
        faulted = self.faulted_bytes and max(self.faulted_bytes - (before.faulted_bytes or 0), 0)
        pairs = ((ns, before.queued_ns.get(thread, 0)) for thread, ns in self.queued_ns.items())
        queued = max([0, *(ns - was for ns, was in pairs if ns and was is not None)])
        cpu, system = max(self.cpu_ns - before.cpu_ns, 0), max(self.system_ns - before.system_ns, 0)
        return cpu, system, faulted, queued


def now(most_threads: int) -> Usage:
    """With 0 it opens no file, as a checkpoint must not: the program might close that number."""
    faulted_bytes, queued = None, dict[str, int | None]()
    if sys.platform == "linux":
        faulted_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_minflt * resource.getpagesize()
        if most_threads:
            main = str(os.getpid())
            queued = _watch.queued_by_thread(most_threads) if _watch else {main: queued_ns(main)}
    return Usage(time.process_time_ns(), round(os.times().system * 1e9), faulted_bytes, queued)


def cores() -> int | None:
    """How many it may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()


def is_runnable(native_id: object) -> bool:
    """Whether a thread is known to be running, or waiting for a core."""
    with suppress(OSError), FileIO(f"/proc/self/task/{native_id}/stat") as figures:
        return figures.read(128).rpartition(b") ")[2].startswith(b"R")
    return False


def queued_ns(native_id: object) -> int:
    """How long a thread has waited for a core, in all."""
    path = f"/proc/self/task/{native_id}/schedstat"
    with suppress(OSError, LookupError, ValueError), FileIO(path) as figures:
        return int(figures.read(100).split()[1])
    return 0
