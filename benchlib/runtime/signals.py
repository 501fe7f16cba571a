"""A last word before SIGTERM or SIGHUP ends the process.

A handler that the program has, or sets later, stays. The process still dies of the signal, and runs
none of its own clean-up. With `_watch.c`, `signal.getsignal` goes on showing the default action.
"""

from __future__ import annotations

import functools
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

from benchlib.runtime import background, windows
from benchlib.runtime.background import watch

_SIGNALS = (signal.SIGTERM, signal.SIGHUP) if hasattr(os, "fork") else ()
_signal: Any = import_module("_signal")


def on_termination(callback: Callable[[int], None]) -> None:
    """It gets the signal's number, maybe on two threads, and is to end with `die`."""

    if windows.IS_WINDOWS:
        wait = windows.warn_before_terminating()

        def answer() -> Iterator[Callable[[], object]]:
            yield wait
            callback(signal.SIGTERM)

        background.start(answer)
        return
    if not watch:
        _catch_in_python(callback)
        return
    watch.catch_signals(callback, *_SIGNALS)
    os.register_at_fork(after_in_child=lambda: watch.catch_signals(callback, *_SIGNALS))
    background.on_close.append(watch.release_signals)
    set_handler = _signal.signal

    @functools.wraps(set_handler)
    def set_handler_and_catch(number: int, handler: object) -> object:
        """A handler often restores the default, and then sends the signal again."""
        previous = set_handler(number, handler)
        if not background.closing:
            watch.catch_again(number)
        return previous

    _signal.signal = set_handler_and_catch


def _catch_in_python(callback: Callable[[int], None]) -> None:
    import ctypes

    get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(
        ("PyOS_getsig", ctypes.pythonapi)
    )
    for number in _SIGNALS:
        if not get_handler(number):  # `signal.getsignal` knows nothing of one that C has set.
            with suppress(ValueError):  # This is not the main thread.
                signal.signal(number, lambda number, _: callback(number))


def die(number: int) -> None:
    if windows.IS_WINDOWS:
        windows.answer_warning()
        return
    if watch:
        watch.release_signals()
    else:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
