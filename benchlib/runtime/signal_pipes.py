"""The stand-in for the signals of `_watch.c`.

A handler in Python would not run while the main thread hangs in a driver. That of `faulthandler`
does, and the traceback that it writes into a pipe will do to wake a thread of ours.
"""

from __future__ import annotations

import faulthandler
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from benchlib.runtime import background
from benchlib.runtime.descriptors import Descriptor
from benchlib.runtime.originals import get_ident

_read = os.read


class SignalPipes:
    def __init__(self, numbers: tuple[int, ...]) -> None:
        self._numbers = numbers
        self._pipes: dict[int, list[Descriptor]] = {}
        self._masks: dict[int, set[int | signal.Signals]] = {}

    def listen(self, callback: Callable[[int], None]) -> None:
        """Once in each process."""
        if not self._pipes:
            os.register_at_fork(before=self._block, after_in_parent=self._unblock)
        try:
            for number in self._numbers:
                self._open(number)
                wait, once = partial(self._await, number, callback), iter([True])
                background.keep_running(f"signal {number}", wait, partial(next, once, False))
        finally:
            self._unblock()

    def catch_once(self, number: int) -> None:
        faulthandler.unregister(number)
        if (writer := self._pipes[number][1]).is_intact():
            faulthandler.register(number, writer.number, all_threads=True)

    def restore_default(self, number: int) -> None:
        faulthandler.unregister(number)

    def stop_timers(self) -> None:
        """There are none."""

    def _open(self, number: int) -> None:
        for end in self._pipes.get(number, ()):
            end.close()
        ends = os.pipe()
        self._pipes[number] = [Descriptor(end).copy() for end in ends]
        for original in ends:
            os.close(original)
        if signal.getsignal(number) == signal.SIG_DFL:
            self.catch_once(number)

    def _await(self, number: int, callback: Callable[[int], None]) -> None:
        reader = self._pipes[number][0]
        with suppress(OSError):
            if reader.is_intact() and _read(reader.number, 1):
                callback(number)
                return
        if signal.getsignal(number) == signal.SIG_DFL:  # The program has closed the pipe.
            self.restore_default(number)

    def _block(self) -> None:
        """Until a child has pipes of its own, its signals would wake the parent."""
        self._masks[get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, self._numbers)

    def _unblock(self) -> None:
        if (mask := self._masks.pop(get_ident(), None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
