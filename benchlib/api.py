"""The `Benchmark`, which one is current, and the functions that act on that one."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, TextIO, TypeVar
from weakref import WeakSet

from benchlib.accounts.filters import Only, as_filter
from benchlib.accounts.stacks import Stacks, activate
from benchlib.intercept import stream
from benchlib.intercept.attach import source_of_pyopencl
from benchlib.model import display
from benchlib.recording import laps, wiring
from benchlib.recording.drain import drain
from benchlib.recording.recording import Options, Recording
from benchlib.runtime.originals import now_ns
from benchlib.runtime.undo import Undo

if TYPE_CHECKING:
    from benchlib.model.snapshot import Snapshot

E = TypeVar("E")

TIMEOUT_S = 10.0

_USER_EVENT = 0x1204


class Benchmark:
    """One recording at a time, and the switch that turns it on. A new one is on, and empty.

    `clock` returns integer nanoseconds. The other options are those of `reset`.
    """

    def __init__(
        self,
        *,
        clock: Callable[[], int] = now_ns,
        cpu: bool = False,
        memory: bool = False,
        timeline: int = 100_000,
        sample: bool = False,
    ) -> None:
        if not isinstance(reading := clock(), int):
            raise TypeError(f"clock must return integer nanoseconds, not {reading!r}")
        self._enabled = True
        self._blank = False
        """Whether it has been off ever since its recording began."""
        self._was_reset = False
        options = Options(clock, cpu, memory, timeline, sample)
        self._stacks = Stacks(Recording(options, None, wiring.attach).tree)
        self._start_cpu_clock()
        _benchmarks.add(self)

    @property
    def enabled(self) -> bool:
        return self._enabled

    @property
    def _recording(self) -> Recording:
        recording: Recording = self._stacks.tree.recording
        return recording

    def enable(self, only: Only = None) -> None:
        """Turn billing on: for every account, or for those that globs or a predicate admit."""
        self._stacks.tree.filter(as_filter(only))
        self._enabled = True
        if self._blank:
            self.reset()
        _publish()

    def disable(self) -> None:
        """Bill no further blocks or commands. What has begun is still billed to its end."""
        if not self._was_reset and len(self._stacks.tree.accounts) == 1:
            self._blank = self._blank or not self._recording.has_records()
        self._recording.stretches_off += self._enabled
        self._enabled = False
        _publish()

    def reset(
        self,
        *,
        cpu: bool | None = None,
        memory: bool | None = None,
        timeline: int | None = None,
        sample: bool | None = None,
    ) -> None:
        """Start a new recording. An option that is not given stays as it was.

        `cpu` adds CPU time and `memory` device allocations. `timeline` is how many of the latest
        commands, blocks and waits are kept singly. `sample` adds host time to calls and lines.
        """
        given: dict[str, Any] = {
            "cpu": cpu,
            "memory": memory,
            "timeline": timeline,
            "sample": sample,
        }
        options = self._recording.options._replace(
            **{name: value for name, value in given.items() if value is not None}
        )
        if self._enabled and wiring.attach():
            # What a report needs loads now, before the clock starts, rather than in some account.
            import_module("benchlib.recording.freeze")
        if calls := sys.modules.get(_CALLS):
            calls.forget_cell_numbers()
        recording = Recording(options, self._stacks.tree.admits, wiring.attach)
        self._blank, self._was_reset = not self._enabled, True
        old, self._stacks.tree = self._recording, recording.tree
        old.close(recording)
        _publish()
        self._start_cpu_clock()

    def flush(self, timeout: float = TIMEOUT_S) -> None:
        """Flush the queues, and fold commands as they finish for up to `timeout` seconds."""
        if not (hasattr(timeout, "__float__") and timeout >= 0):
            raise ValueError(f"timeout is a number of seconds from 0 up, not {timeout!r}")
        if wiring.attached:
            drain(self._recording, timeout)

    def snapshot(self, timeout: float = TIMEOUT_S, *, timeline: bool = True) -> Snapshot:
        """Everything so far as frozen data, after a `flush`. Open blocks count up to now."""
        self.flush(timeout)
        from benchlib.recording.freeze import freeze, with_workers

        return with_workers(
            None if self._blank else freeze(self._stacks, timeline), self._recording
        )

    def lap(self) -> list[dict[str, Any]]:
        """A dict for each account that has changed since the last lap or reset. It never waits."""
        if self._enabled:
            wiring.attach()
        return [] if self._blank else laps.lap(self._stacks)

    def print(
        self, file: TextIO | None = None, *, timeout: float = TIMEOUT_S, **options: Any
    ) -> None:
        """Show the table on `file` or stdout, with the options of `benchlib.print`."""
        if file is not None and not hasattr(file, "write"):
            raise TypeError(
                f"print() writes to an open text file, not to a {type(file).__name__}. "
                "The builtin print shows a snapshot."
            )
        snapshot = self.snapshot(timeout) if self._enabled else None
        from benchlib.render.options import check_names

        check_names(options)
        if snapshot is not None:
            from benchlib.render.table import show

            show(snapshot, file or sys.stdout, **options)
            if file in (None, sys.__stdout__, sys.__stderr__):
                self._recording.note_printed(snapshot)

    def _start_cpu_clock(self) -> None:
        if self._stacks.tree.cpu:
            stack = self._stacks.of_thread()
            stack.refresh()
            stack.charge_cpu()


_SAMPLER, _CALLS = "benchlib.recording.sampler", "benchlib.accounts.calls"
_benchmarks: WeakSet[Benchmark] = WeakSet()
_in_use = [[Benchmark()]]
"""The last is current. Each is boxed, so that a `with` block can take out its own by identity."""
_captures = [[True]]
"""Likewise, the default and the calls of `capture` that have not been undone."""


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
    activate(current._stacks if current._enabled else None)
    if current._enabled and current._recording.options.memory:
        _follow_memory()
    sampling = current._enabled and current._recording.options.sample and wiring.attach()
    if sampling or _SAMPLER in sys.modules:
        import_module(_SAMPLER).follow_options()


@cache
def _follow_memory() -> None:
    """For good, since what is allocated now is released later."""
    stream.want("memory", 1)


def start_afresh() -> None:
    """As at the import, unlike `reset`. Open blocks stay on old stacks, which nothing reads."""
    for benchmark in _benchmarks:
        options, admits = benchmark._recording.options, benchmark._stacks.tree.admits
        benchmark._stacks = Stacks(Recording(options, admits, wiring.attach).tree)
        benchmark._start_cpu_clock()
    _publish()


def enable(only: Only = None) -> None:
    """Turn billing on: for every account, or for those that globs or a predicate admit."""
    get_benchmark().enable(only)


def disable() -> None:
    """Bill no further blocks or commands. What has begun is still billed to its end."""
    get_benchmark().disable()


def reset(
    *,
    cpu: bool | None = None,
    memory: bool | None = None,
    timeline: int | None = None,
    sample: bool | None = None,
) -> None:
    """Start a new recording, and watch OpenCL. An option that is not given stays as it was.

    `cpu` adds CPU time and `memory` device allocations. `timeline` is how many of the latest
    commands, blocks and waits are kept singly. `sample` adds host time to calls and lines.
    """
    get_benchmark().reset(cpu=cpu, memory=memory, timeline=timeline, sample=sample)


def flush(timeout: float = TIMEOUT_S) -> None:
    """Flush the queues, and fold commands as they finish for up to `timeout` seconds."""
    get_benchmark().flush(timeout)


def snapshot(timeout: float = TIMEOUT_S, *, timeline: bool = True) -> Snapshot:
    """Everything so far as frozen data, after a `flush`. Open blocks count up to now."""
    return get_benchmark().snapshot(timeout, timeline=timeline)


def lap() -> list[dict[str, Any]]:
    """A dict for each account that has changed since the last lap or reset, with the change.

    Its keys are account, calls, self_ns, total_ns, wait_ns, commands and device_ns. It never waits
    for the device: a command's time comes in the first lap after it has ended. The totals stay.
    """
    return get_benchmark().lap()


def print(file: TextIO | None = None, *, timeout: float = TIMEOUT_S, **options: Any) -> None:
    """Show the table on `file` or stdout. Silent while benchlib is off.

    view:       "tree" (the default), or all "calls" or all "lines"
    sort:       "time" (the default), "wall", "self", "device", "calls" or "name"
    depth:      how many levels of accounts to show
    threshold:  hide rows under this percentage of both wall and device time
    stats:      add min, median, mean, p95, max and deviation for each call and command
    sources:    add the file and line behind each row
    advice:     False leaves out the verdict and the advice, and shows the tables alone
    width:      the terminal's by default, and 80 elsewhere
    color:      on for a terminal by default, unless NO_COLOR is set
    """
    get_benchmark().print(file, timeout=timeout, **options)


def save(
    path: str | os.PathLike[str],
    snapshot: Snapshot | None = None,
    *,
    format: str | None = None,
    **options: Any,
) -> None:
    """Write `snapshot`, or the run so far. The format follows the extension unless it is given."""
    chosen = get_benchmark().snapshot() if snapshot is None else snapshot
    from benchlib.formats.writing import write

    write(chosen, path, format, **options)


def capture(on: bool = True) -> Undo:
    """Whether benchlib turns profiling on for queues, as it does by default, in libraries too.

    `capture(False)` leaves them as the program makes them. The latest call holds until it is
    undone, by `.undo()` or by the end of its `with` block. `capture()` also starts recording.
    """
    if on and not (get_benchmark().enabled and wiring.attach()):
        return Undo(lambda: None)
    box = [bool(on)]

    def undo() -> None:
        _captures[:] = [other for other in _captures if other is not box]
        stream.change_to("profiling", _captures[-1][0])

    _captures.append(box)
    stream.change_to("profiling", box[0])
    return Undo(undo)


def track(event: E, name: str | None = None) -> E:
    """Rename the command of a pyopencl event, or add one that benchlib has not seen."""
    _check(event, "Event", "" if name is None else name)
    if source := _source_of_pyopencl():
        if event.command_type == _USER_EVENT:  # type: ignore[attr-defined]
            raise ValueError("a user event runs on no device, so there is nothing to track")
        from benchlib.recording import tracking

        tracking.track(get_benchmark()._recording, source, event, name)
    return event


def name_queue(queue: object, name: str) -> None:
    """Give a pyopencl queue the name that reports and pictures show."""
    _check(queue, "CommandQueue", name)
    if source := _source_of_pyopencl():
        source.label(queue).name = name


def _check(value: object, cls: str, name: object) -> None:
    if not isinstance(value, getattr(sys.modules.get("pyopencl"), cls, ())):
        raise TypeError(f"expected a pyopencl.{cls}, not {type(value).__name__}")
    if not isinstance(name, str):
        raise TypeError(f"a name is a str, not {type(name).__name__}: {name!r}")


def _source_of_pyopencl() -> stream.RecordSource | None:
    return source_of_pyopencl() if get_benchmark().enabled and wiring.attach() else None


def _lazily(module: str, function: str) -> Callable[[Any], str]:
    return lambda value: getattr(import_module(module), function)(value)


display.renderers.update(
    table=_lazily("benchlib.render.table", "table"),
    notebook=_lazily("benchlib.render.notebook", "html_table"),
    diff=_lazily("benchlib.render.diff", "diff_table"),
)
_publish()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=start_afresh)
