"""A recording: all that is known of the time since a `reset()`, the import or a fork."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from benchlib.accounts.totals import AccountTree, Filter, by_number
from benchlib.intercept import mpi, stream
from benchlib.runtime import usage
from benchlib.runtime.originals import now_ns, time

if TYPE_CHECKING:
    from benchlib.model.snapshot import Snapshot
    from benchlib.recording.activity import Activity
    from benchlib.recording.samples import Samples


class Options(NamedTuple):
    clock: Callable[[], int]
    cpu: bool
    memory: bool
    timeline: int
    sample: bool = False


class Recording:
    live_bytes = 0
    """Device memory now allocated in the process, as far as it was seen."""

    def __init__(self, options: Options, admits: Filter | None, on_use: Callable[[], bool]) -> None:
        if not isinstance(options.timeline, int) or options.timeline < 0:
            raise ValueError(f"timeline is a number of items to keep, not {options.timeline!r}")
        options = options._replace(cpu=bool(options.cpu), memory=bool(options.memory))
        if options.memory:
            stream.collect()  # For the bytes that are allocated now.
        self.id = os.urandom(16).hex()
        self.options = options
        self.usage_before = usage.now(usage.FEW_THREADS)
        self.stretches_off = 0
        self.peak_bytes = Recording.live_bytes
        self.activity: Activity | None = None
        """Opened by the first record."""
        self.workers: dict[str, Snapshot] = {}
        """The latest snapshot of each worker process, by the id of its recording."""
        self.idle_ns = 0
        """A worker's time between tasks, unless it is sampled."""
        self.samples: Samples | None = None
        """Opened by the sampler."""
        self.lapped: dict[str, list[int]] = {}
        """The totals as of the latest `lap()`."""
        self._printed: tuple[object, int] = None, 0
        self.successor: Recording | None = None
        self.tree = AccountTree(self, options.clock, options.cpu, options.timeline, admits, on_use)
        self.started_ns = self.tree.started if self.tree.real_time else now_ns()
        """On the clock of the records, which is the real one whatever the accounts use."""
        self.date = time.time() - (now_ns() - self.started_ns) / 1e9
        """That of `started_ns`. It puts the timelines of one host's processes on one clock."""

    def note_printed(self, snapshot: Snapshot) -> None:
        self._printed = _counts(snapshot), self.tree.clock() - self.tree.started

    def was_printed(self, snapshot: Snapshot) -> bool:
        """Whether the program has shown a table that says much the same."""
        counts, elapsed_ns = self._printed
        return counts == _counts(snapshot) and (snapshot.elapsed_ns or 0) <= 2 * elapsed_ns + 10**8

    def has_records(self) -> bool:
        """Whether there was a command, a wait or a build."""
        unfinished = stream.collect(pending=True)
        return bool(unfinished or (self.activity and self.activity.has_work))

    def close(self, successor: Recording) -> None:
        """Free the bulk now: a recording is full of cycles, so the rest goes late."""
        self.successor, self.tree.closed = successor, True
        self.tree.ended_blocks.clear()
        self.samples = None
        mpi.forget(lambda number: (each := by_number.get(number)) is None or each.tree.closed)
        if self.activity is not None:
            self.activity.window.clear()


def _counts(snapshot: Snapshot) -> tuple[int, int]:
    return snapshot.coverage.timed, sum(account.calls for account in snapshot.accounts)
