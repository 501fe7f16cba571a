"""Threads of benchlib's own, kept out of the program's sight."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import methodcaller

from benchlib.runtime import compiled
from benchlib.runtime.faults import absorb
from benchlib.runtime.originals import get_ident, thread

watch = compiled.load("benchlib.runtime._watch")

ours: set[int] = set()
"""The idents of those that are running."""
closing = False
"""Set as the interpreter is about to end."""
on_close: list[Callable[[], object]] = []

_lasting: dict[str, object] = {}
_NEVER = 1 << 30
_FORK_WARNING = r"This process \(pid=\d+\) is multi-threaded"


Work = Callable[[], Iterable[Callable[[], object]] | None]
"""A function, or a generator that yields its waits as functions written in C. Its thread calls
those outside any Python frame, so that `sys._current_frames()` and debuggers do not list it."""


def start(work: Work) -> bool:
    """Run `work` on a thread that `threading` does not list. False if none can be had."""

    def run() -> Iterator[Callable[[], object]]:
        ours.add(get_ident())
        try:
            if hasattr(signal, "pthread_sigmask"):  # The program's signals are for its threads.
                signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            yield from work() or ()
        except Exception as error:
            absorb(error)
        finally:
            ours.discard(get_ident())

    try:
        thread.start_new_thread(deque, (map(methodcaller("__call__"), run()), 0))
    except RuntimeError:  # The interpreter is shutting down, or is at its limit of threads.
        return False
    return True


def keep_running(name: str, work: Work, wanted: Callable[[], bool]) -> None:
    """Have one thread of this name do `work`, which returns when it is no longer wanted."""

    def run() -> Iterator[Callable[[], object]]:
        yield from work() or ()
        del _lasting[name]
        keep_running(name, work, wanted)  # It may have become wanted again just now.

    if wanted() and not closing and _lasting.setdefault(name, run) is run and not start(run):
        del _lasting[name]


@contextmanager
def no_collection() -> Iterator[None]:
    """Keep the garbage collector from starting by itself, without touching its switch.

    On our thread it would run the program's finalizers, which Tk and sqlite do not allow. And while
    a large value without cycles is being built, it would walk that again and again for nothing.
    """
    try:
        gc.callbacks.insert(0, _round_collection)
        _postpone()
        yield
    finally:
        _resume()


def _round_collection(phase: str, _: object) -> None:
    """The program's `gc.collect()` must see the true count: an incremental collector adds it to
    its work to do, and would rest for good."""
    if watch and phase == "start":
        watch.resume_collection()
    elif _round_collection in gc.callbacks:
        _postpone()


def _postpone() -> None:
    if watch:
        watch.postpone_collection()
    elif (threshold := gc.get_threshold()[0]) < _NEVER:
        gc.set_threshold(threshold + _NEVER)


def _resume() -> None:
    with suppress(ValueError):
        gc.callbacks.remove(_round_collection)
    if _round_collection in gc.callbacks:
        return
    if watch:
        watch.resume_collection()
    elif (threshold := gc.get_threshold()[0]) >= _NEVER:
        gc.set_threshold(threshold - _NEVER)


@atexit.register
def _close() -> None:
    """Registered at the import, so it runs after the final report."""
    global closing
    closing = True
    for callback in on_close:
        callback()


def _before_fork() -> None:
    """From 3.12 on, `os.fork` warns of other threads. Ours are no danger to a child."""
    ignoring = [
        each for each in warnings.filters if getattr(each[1], "pattern", "") == _FORK_WARNING
    ]
    for each in ignoring:
        warnings.filters.remove(each)  # type: ignore[attr-defined]
    with suppress(OSError):
        names = list(map(_thread_name, os.listdir("/proc/self/task")))
        if 1 < len(names) <= 1 + len(_lasting) + names.count(b"benchlib"):
            warnings.filterwarnings("ignore", _FORK_WARNING, DeprecationWarning)


def _thread_name(task: str) -> bytes:
    """Those that our C starts are called benchlib."""
    with open(f"/proc/self/task/{task}/comm", "rb") as name:
        return name.read().strip()


def _forget_in_child() -> None:
    ours.clear()
    _lasting.clear()
    while _round_collection in gc.callbacks:
        _resume()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
    if sys.version_info >= (3, 12):
        os.register_at_fork(before=_before_fork)
