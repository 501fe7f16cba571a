"""The one stream of records: sources write it, and `collect` hands it to the readers.

The program's own calls only write. When enough has piled up, a short-lived thread collects.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

from benchlib.intercept import fold_lock, writer
from benchlib.intercept.records import Batch, QueueLabel, Records
from benchlib.runtime import background, cells, compiled, threads
from benchlib.runtime.faults import absorb
from benchlib.runtime.originals import now_ns, time

Unfolded = tuple[int, int, int, int, int]
"""An account's number, its commands, the time of its waits that have ended, its device time, and
its commands on queues without profiling."""


class RecordSource(Protocol):
    def take(self, pending: bool) -> tuple[list[Records], list[Records]]:
        """Poll the queues, and return the `finished` and `unfinished` of a `Batch`."""

    def flush(self) -> None:
        """Flush each queue that has unfinished commands."""

    def find(self, event: Any) -> int | None:
        """The id of the command of this pyopencl event, unless it has been seen to finish."""

    def adopt(self, event: Any) -> int | None:
        """Record the command of a pyopencl event that came from out of sight. Returns its id."""

    def label(self, queue: Any) -> QueueLabel:
        """That of a pyopencl queue."""


class Settings:
    """What the sources are asked to do. Each number counts those who want it."""

    profiling = True
    """Turn profiling on for queues."""
    memory = 0
    everything = 0
    """Record while benchlib is paused or off, too."""
    eager = 0
    """Collect on the program's own threads, as soon as a wait ends."""


class Spent:
    """What collecting has taken from the program so far, and for how many records."""

    background_ns = 0
    gpu_polling_ns = 0
    """A GPU's driver is slow to give stamps, by an amount that only a clock can tell."""
    records = 0


settings, spent = Settings(), Spent()
on_change: list[Callable[[], None]] = []
source: RecordSource | None = None
"""The layer or the wrappers, once recording has begun."""
readers: list[Callable[[Batch], None]] = []
"""Called under the fold lock."""
afterwards: list[Callable[[], None]] = []
"""Called once it is free again."""
current_account: Callable[[], int] = lambda: cells.UNBILLED  # noqa: E731 - `api` replaces it.

_native = compiled.load("benchlib.intercept._layer")
_collector: set[int] = set()
"""The process in which a collecting thread is under way."""


def want(setting: str, change: int) -> None:
    change_to(setting, getattr(settings, setting) + change)


def change_to(setting: str, value: int) -> None:
    setattr(settings, setting, value)
    for callback in on_change:
        callback()


def collect(*, pending: bool = False) -> list[Records]:
    """Give the readers all that has finished, and return what has not. It never waits for that."""
    unfinished = fold_lock.run_locked(lambda: take_and_read(pending))
    deliver()
    return unfinished or []


def take_and_read(pending: bool) -> list[Records]:
    """`collect`, for one who holds the fold lock."""
    batch = Batch([], writer.open_waits(), now_ns())
    try:
        if source:
            finished, unfinished = source.take(pending)
            batch.finished.extend(finished)
            batch.unfinished.extend(unfinished)
        batch.finished.extend(writer.take())
        spent.records += sum(map(len, batch.finished))
        for reader in readers[:]:
            reader(batch)
    except Exception as error:
        absorb(error)
    return batch.unfinished


def unfolded() -> list[Unfolded]:
    """What the readers have yet to get, for one who holds the fold lock.

    Folding a few records costs many times as much as they do in a batch. So the layer keeps its
    records, and only adds them up.
    """
    if _native and not (writer.finished or settings.eager):
        return list(_native.peek())
    pending = take_and_read(pending=True)
    return [(each.site.caller.account, len(each), 0, 0, 0) for each in pending if each.site.type]


def waiting_threads() -> tuple[set[int], dict[int, int]]:
    """Those in a wait or a build now, and the time that each has spent in such so far."""
    in_layer, now = _native.waiting() if _native else [], now_ns()
    waiting = {ident for ident, is_waiting, _ in in_layer if is_waiting}
    waited_ns = Counter({ident: ns for ident, _, ns in in_layer})
    waited_ns.update({thread.ident: thread.waited_ns for thread in threads.known()})
    for site, called in list(writer.waiting.values()):
        waiting.add(site.caller.thread)
        waited_ns[site.caller.thread] += now - called
    return waiting, waited_ns


def deliver() -> None:
    for callback in afterwards[:]:
        callback()


def collect_soon() -> None:
    if settings.eager:
        collect()
    elif not background.closing and os.getpid() not in _collector:
        _collector.add(os.getpid())
        if not background.start(collect_in_background):
            _collector.clear()


def collect_in_background() -> None:
    began = time.thread_time_ns()
    try:
        with background.no_collection():
            if not background.closing:
                collect()
    finally:
        _collector.clear()
        spent.background_ns += time.thread_time_ns() - began


# A thread that is inside the driver as the interpreter ends can bring the process down.
background.on_close.append(lambda: fold_lock.run_locked(lambda: None))
