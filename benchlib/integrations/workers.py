"""Brings the time of a pool's worker processes into the report of the process that feeds them.

A pool may kill its workers, so nothing can wait for their exit. Instead each result travels with
its worker's snapshot so far. Unpickling stores the snapshot and returns only the result.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from benchlib.accounts.filters import Globs
from benchlib.api import capture, get_benchmark
from benchlib.intercept import stream

# Imported now, and not as the pool's own thread unpickles the first snapshot: a worker forked in
# the middle of that would inherit the import's lock, and hang.
from benchlib.model.snapshot import Snapshot
from benchlib.recording.recording import Recording
from benchlib.recording.wiring import attach
from benchlib.runtime.originals import now_ns

P = ParamSpec("P")
R = TypeVar("R")

_recipients: WeakValueDictionary[str, Recording] = WeakValueDictionary()
"""In a parent, the recordings that have sent out tasks, by id."""
_last_parcel = 0
"""In a worker, the number of its latest parcel."""
_followed: _Parent | None = None
"""In a worker, where its latest task came from."""
_idle_since_ns = 0
"""In a worker, when its latest task ended."""


def worker(function: Callable[P, R]) -> Callable[P, R]:
    """`function` for a process pool: `pool.map(benchlib.worker(function), items)`.

    Results and exceptions are as before. What the workers bill joins this process's snapshot,
    which is then a merged one.
    """
    if not callable(function):
        raise TypeError(f"worker() takes the function that the pool is to call, not {function!r}")
    if get_benchmark().enabled:
        attach()
    return _Task(function)


class _Task:
    """A plain call, until it is pickled for another process."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        benchmark = get_benchmark()
        if not benchmark.enabled:
            return partial, (self.function,)
        recording = benchmark._recording
        _recipients[recording.id] = recording
        capturing, options = stream.settings.profiling, recording.options
        only = recording.tree.admits if isinstance(recording.tree.admits, Globs) else None
        parent = _Parent(recording.id, recording.date, options.cpu, options.memory, capturing, only)
        return partial, (_run, parent, self.function)


class _Parent(NamedTuple):
    """The recording that a task comes from."""

    id: str
    date: float
    cpu: bool
    memory: bool
    capture: bool
    only: Globs | None


def _run(parent: _Parent, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> _Parcel:
    global _idle_since_ns
    _follow(parent)
    recording = get_benchmark()._recording
    if not recording.options.sample:  # Or else the samples have shown it.
        since_ns = max(_idle_since_ns, recording.started_ns)
        recording.idle_ns += now_ns() - since_ns
    try:
        return _Parcel(parent.id, function(*args, **kwargs))
    except BaseException as error:
        vars(error)["_benchlib"] = _Parcel(parent.id, None)
        raise
    finally:
        _idle_since_ns = now_ns()


def _follow(parent: _Parent) -> None:
    """Record as the parent does, and forget what belongs to any other recording of its."""
    global _followed
    benchmark = get_benchmark()
    recording = benchmark._recording
    stale = _followed.id != parent.id if _followed else recording.date < parent.date
    if stale or (recording.options.cpu, recording.options.memory) != (parent.cpu, parent.memory):
        benchmark.reset(cpu=parent.cpu, memory=parent.memory)
    if parent.only != recording.tree.admits and (
        parent.only is not None or isinstance(recording.tree.admits, Globs)
    ):
        benchmark.enable(parent.only)
    _followed = parent
    attach()
    if parent.capture != stream.settings.profiling:
        capture(parent.capture)


class _Parcel:
    """Unpickles as the bare result."""

    def __init__(self, recipient: str, result: object) -> None:
        global _last_parcel
        self.recipient, self.result = recipient, result
        self.number = _last_parcel = _last_parcel + 1

    def __reduce__(self) -> tuple[Any, ...]:
        # A pool sends a chunk of results at once, and one snapshot covers them all.
        if self.number != _last_parcel:
            return _deliver, (self.result, self.recipient, {})
        benchmark = get_benchmark()
        news = {benchmark._recording.id: benchmark.snapshot(0, timeline=False)}
        return _deliver, (self.result, self.recipient, news)


def _deliver(result: R, recipient: str, news: dict[str, Snapshot]) -> R:
    if (recording := _recipients.get(recipient)) is not None:
        recording.workers.update(news)
    return result
