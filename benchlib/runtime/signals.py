"""A last word before SIGTERM or SIGHUP ends the process, out of the program's sight.

`signal.getsignal` goes on showing the default action, and a handler that the program sets simply
takes the place of ours. The process still dies of the signal, and runs none of its own clean-up.
"""

from __future__ import annotations

import functools
import os
import signal
from collections.abc import Callable
from importlib import import_module
from typing import Any

from benchlib.runtime import background
from benchlib.runtime.signal_pipes import SignalPipes

_SIGNALS = (signal.SIGTERM, signal.SIGHUP) if hasattr(os, "fork") else ()
_signal: Any = import_module("_signal")
_catcher = background.watch or SignalPipes(_SIGNALS)


def on_termination(callback: Callable[[int], None]) -> None:
    """It gets the signal's number, maybe on two threads, and is to end with `die`."""
    set_handler = _signal.signal

    @functools.wraps(set_handler)
    def set_handler_and_catch(number: int, handler: object) -> object:
        previous = set_handler(number, handler)
        _catch(number)  # A handler often restores the default and sends the signal again.
        return previous

    def receive(number: int) -> None:
        _catcher.restore_default(number)  # A second one kills at once.
        _catcher.stop_timers()
        callback(number)

    def start() -> None:
        _catcher.listen(receive)
        for number in _SIGNALS:
            _catch(number)

    if _SIGNALS:
        start()
        _signal.signal = set_handler_and_catch
        background.on_close.append(_stand_down)
        os.register_at_fork(after_in_child=start)


def die(number: int) -> None:
    _catcher.restore_default(number)
    os.kill(os.getpid(), number)


def _is_default(number: int) -> bool:
    return number in _SIGNALS and _signal.getsignal(number) == signal.SIG_DFL


def _catch(number: int) -> None:
    if _is_default(number) and not background.closing:
        _catcher.catch_once(number)


def _stand_down() -> None:
    for number in filter(_is_default, _SIGNALS):
        _catcher.restore_default(number)
