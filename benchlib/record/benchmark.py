"""The `Benchmark`, and which one is current."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from importlib import import_module
from typing import TYPE_CHECKING, Any, TextIO
from weakref import WeakSet

from benchlib.model import paths
from benchlib.opencl.attach import attach
from benchlib.record.books import Books, Filter, Options
from benchlib.record.stack import Stacks, active, refresh

if TYPE_CHECKING:
    from benchlib.model.snapshot import Snapshot

Only = str | Iterable[str] | Filter | None

TIMEOUT_S = 10.0


class Benchmark:
    """One set of books and the switch that turns them on. A new one is on, and empty.

    `clock` returns integer nanoseconds. The other options are those of `reset`.
    """

    def __init__(
        self,
        *,
        clock: Callable[[], int] = time.perf_counter_ns,
        cpu: bool = False,
        memory: bool = False,
        timeline: int = 100_000,
    ) -> None:
        if not isinstance(reading := clock(), int):
            raise TypeError(f"clock must return integer nanoseconds, not {reading!r}")
        self._enabled = True
        self._blank = False
        """Whether it has been off ever since its books were opened."""
        self._was_reset = False
        self._stacks = Stacks(Books(_checked(Options(clock, cpu, memory, timeline)), None))
        self._start_cpu_clock()
        _benchmarks.add(self)

    @property
    def enabled(self) -> bool:
        return self._enabled

    def enable(self, only: Only = None) -> None:
        """Turn billing on: for every account, or for those that globs or a predicate admit."""
        self._stacks.books.filter(_filter(only))
        self._enabled = True
        if self._blank:
            self.reset()
        _publish()

    def disable(self) -> None:
        """Bill no further blocks or commands. What has begun is still billed to its end."""
        books = self._stacks.books
        if not self._was_reset and len(books.tallies) == 1 and books.devices is None:
            self._blank = True
        books.left_out["stretches"] += self._enabled
        self._enabled = False
        _publish()

    def reset(
        self, *, cpu: bool | None = None, memory: bool | None = None, timeline: int | None = None
    ) -> None:
        """Start a new recording. An option that is not given stays as it was.

        `cpu` adds CPU time and `memory` device allocations. `timeline` is how many of the latest
        commands, blocks and waits are kept singly.
        """
        old = self._stacks.books
        given: dict[str, Any] = {"cpu": cpu, "memory": memory, "timeline": timeline}
        options = _checked(
            old.options._replace(**{k: v for k, v in given.items() if v is not None})
        )
        if self._enabled:
            attach(memory=options.memory)
            # What a report needs loads now, before the clock starts, rather than in some account.
            import_module("benchlib.record.freeze")
            import_module("benchlib.render.table")
        self._blank, self._was_reset = not self._enabled, True
        books = Books(options, old.admits)
        old = self._stacks.books
        self._stacks.books, old.closed = books, True
        old.drop_timeline()
        self._start_cpu_clock()

    def flush(self, timeout: float = TIMEOUT_S) -> None:
        """Flush the queues, and fold commands as they finish for up to `timeout` seconds."""
        if not (hasattr(timeout, "__float__") and timeout >= 0):
            raise ValueError(f"timeout is a number of seconds from 0 up, not {timeout!r}")
        if (devices := self._stacks.books.devices) is not None:
            from benchlib.opencl.waits import drain

            drain(devices, timeout)

    def snapshot(self, timeout: float = TIMEOUT_S, *, timeline: bool = True) -> Snapshot:
        """Everything so far as frozen data, after a `flush`. Open blocks count up to now."""
        self.flush(timeout)
        reading = None
        if not self._blank:
            from benchlib.record.reading import read

            reading = read(self._stacks)
        # Imported after the reading, so that loading the model is not in it.
        from benchlib.record.freeze import freeze

        own = freeze(reading, timeline)
        if reading is None or not reading.books.workers:
            return own
        from benchlib.analysis.merge import merge

        return merge([own, *list(reading.books.workers.values())])

    def print(
        self, file: TextIO | None = None, *, timeout: float = TIMEOUT_S, **options: Any
    ) -> None:
        """Show the table on `file` or stdout. Silent while off.

        Options: `sort`, `depth`, `threshold`, `stats`, `sources`, `width` and `color`.
        """
        if file is not None and not hasattr(file, "write"):
            raise TypeError(
                f"print() writes to an open text file, not to a {type(file).__name__}. "
                "The builtin print shows a snapshot."
            )
        if self._enabled:
            snapshot = self.snapshot(timeout, timeline=False)
            from benchlib.render.table import show

            show(snapshot, file or sys.stdout, **options)

    def _start_cpu_clock(self) -> None:
        if self._stacks.books.cpu:
            stack = self._stacks.of_thread()
            refresh(stack)
            stack.charge_cpu()


def _checked(options: Options) -> Options:
    if not isinstance(options.timeline, int) or options.timeline < 0:
        raise ValueError(f"timeline is a number of items to keep, not {options.timeline!r}")
    return options._replace(cpu=bool(options.cpu), memory=bool(options.memory))


class Globs(frozenset[str]):
    """A filter that, unlike a predicate, can be sent to a worker process."""

    def __call__(self, path: str) -> bool:
        return any(
            above == glob or fnmatchcase(above, glob)
            for above in (path, *paths.lineage(path))
            for glob in self
        )


def _filter(only: Only) -> Filter | None:
    if only is None or callable(only):
        return only
    spellings = [only] if isinstance(only, str) or not isinstance(only, Iterable) else only
    return Globs(paths.resolve(paths.spell(glob)) for glob in spellings)


_benchmarks: WeakSet[Benchmark] = WeakSet()
_in_use = [[Benchmark()]]
"""The last is current. Each is boxed, so that a `with` block can take out its own by identity."""


def get_benchmark() -> Benchmark:
    """The benchmark that new blocks and commands go to."""
    return _in_use[-1][0]


@contextmanager
def use_benchmark(benchmark: Benchmark) -> Iterator[Benchmark]:
    """Make `benchmark` the current one, in all threads, for a `with` block."""
    if not isinstance(benchmark, Benchmark):
        raise TypeError(f"use_benchmark needs a Benchmark, not {benchmark!r}")
    box = [benchmark]
    try:
        _in_use.append(box)
        _publish()
        yield benchmark
    finally:
        _in_use[:] = [other for other in _in_use if other is not box]
        _publish()


def _publish() -> None:
    current = get_benchmark()
    stacks = current._stacks if current._enabled else None
    active.stacks, active.local, active.recent = stacks, stacks.local if stacks else None, None


def _start_afresh_in_child() -> None:
    """Blocks that were open at the fork stay on their old stacks, which nothing reads."""
    for benchmark in _benchmarks:
        old = benchmark._stacks.books
        benchmark._stacks = Stacks(Books(old.options, old.admits))
        benchmark._start_cpu_clock()
    _publish()


_publish()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh_in_child)
