"""Calls that block on a device: timing them, and blaming them on the commands that ran."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import suppress

import pyopencl as cl

from benchlib.model.paths import OTHER
from benchlib.opencl import fold
from benchlib.opencl.blame import Folded, apportion
from benchlib.opencl.lanes import busy
from benchlib.record.commands import (
    MAX_OPERATIONS,
    Command,
    DeviceBooks,
    WaitRecord,
    device_books,
)
from benchlib.record.ledger import QueueLabel
from benchlib.record.stack import Stack, find_stack


class Wait:
    """One call that may block."""

    __slots__ = ("call", "end", "ended", "queue", "stack", "start", "tally")

    def __init__(self, stack: Stack, call: str, queue: QueueLabel | None = None) -> None:
        self.stack = stack
        self.tally = stack.top.tally
        self.call = call
        self.queue = queue
        self.ended = False
        self.start = self.tally.books.clock()

    def begin(self) -> None:
        self.stack.waiting_since = self.start
        fold.waits[self] = {}

    def finish(self, end: int | None = None) -> None:
        self.stack.waiting_since, self.end, self.ended = None, self.start, True
        if self.tally.books.closed:  # Another thread has reset meanwhile.
            books = self.stack.stacks.books
            self.tally, self.start = books.counterpart(self.tally), books.started
        self._book(self.tally.books.clock() if end is None else end)
        fold.fold()

    def _book(self, end: int) -> None:
        self.end = end if end > self.start else self.start
        self.tally.wait_ns += self.end - self.start
        self.tally.owner.waits += self.call != "flush"  # That one is benchlib's own.

    def blame(self, folded: Folded) -> None:
        """Whoever folds first after the wait has ended calls this."""
        books, account = device_books(self.tally.books), self.tally.path
        blames = apportion(account, self.start, self.end, self.queue, folded) if folded else {}
        for key, ns in blames.items():
            if key not in books.blames and len(books.blames) >= MAX_OPERATIONS:
                key = (account, OTHER, OTHER, False)
            books.blames[key] += ns
        books.wait_count += 1
        track = self.stack.track
        books.waits.append(WaitRecord(account, self.call, self.start, self.end, track, blames))


class DroppedEvent(Wait):
    """The wait in the destructor of a non-blocking copy's event. It ends as the copy does."""

    __slots__ = ("command",)
    command: Command

    def blame(self, folded: Folded) -> None:
        command = self.command
        end = command.end + command.called - command.queued
        if command.end and end > self.start:
            self._book(end)
            super().blame(folded)


class DropNotice:
    """Kept in a `NannyEvent`'s `__dict__`, which is cleared just before its destructor waits."""

    __slots__ = ("_command",)

    def __init__(self, command: Command) -> None:
        self._command = command

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._command.event is None or finalizing():
            return
        stack = find_stack()
        if stack is not None and not stack.top.tally.paused:
            wait = DroppedEvent(stack, "dropped event", self._command.route.label)
            wait.command, wait.ended = self._command, True
            fold.waits[wait] = {}


def drain(books: DeviceBooks, timeout: float) -> None:
    """Flush every queue, and poll until the commands now pending in `books` are folded."""
    deadline = time.monotonic() + timeout
    lanes = list(busy)
    for lane in lanes:
        lane.credit = len(lane.pending)
        with suppress(cl.Error):  # A broken queue's commands show as failed or pending.
            lane.queue.flush()
    fold.fold()
    awaited = [c for lane in lanes for c in lane.pending[:] if c.route.books is books]
    if not (awaited and timeout):
        return

    stack = find_stack()
    wait = Wait(stack, "flush") if stack and not stack.top.tally.paused else None
    try:
        if wait:
            wait.begin()
        pause = 0.00005
        while awaited and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 1.5, 0.002)
            fold.fold(thorough=True)
            while awaited and awaited[-1].event is None:
                awaited.pop()
    finally:
        if wait:
            wait.finish()
