"""What the operating system has counted for this process. Only Linux tells all of it."""

from __future__ import annotations

import os
from contextlib import suppress
from io import FileIO
from typing import NamedTuple


class Usage(NamedTuple):
    """As in a `Process`, but since its start, and with `queued_ns` by thread."""

    system_ns: int
    faulted_bytes: int | None
    queued_ns: dict[str, int]

    def since(self, before: Usage) -> tuple[int, int | None, int]:
        faulted = self.faulted_bytes and max(self.faulted_bytes - (before.faulted_bytes or 0), 0)
        queued = (ns - before.queued_ns.get(thread, 0) for thread, ns in self.queued_ns.items())
        return max(self.system_ns - before.system_ns, 0), faulted, max([0, *queued])


def now(with_files: bool = True) -> Usage:
    """A checkpoint must open no file, which the program might close and get the number of."""
    faulted_bytes, threads = None, []
    if with_files:
        with suppress(OSError, LookupError, ValueError), FileIO("/proc/self/stat") as figures:
            faults = int(figures.read(1000).rpartition(b")")[2].split()[7])
            faulted_bytes = faults * os.sysconf("SC_PAGE_SIZE")
            threads = os.listdir("/proc/self/task")
    return Usage(round(os.times().system * 1e9), faulted_bytes, {t: queued_ns(t) for t in threads})


def queued_ns(native_id: object) -> int:
    """How long a thread has waited for a core, in all."""
    path = f"/proc/self/task/{native_id}/schedstat"
    with suppress(OSError, LookupError, ValueError), FileIO(path) as figures:
        return int(figures.read(100).split()[1])
    return 0
