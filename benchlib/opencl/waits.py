"""Calls that block on a device: timing them, and blaming them on the commands that ran."""

from __future__ import annotations

import time
from contextlib import suppress

import pyopencl as cl

from benchlib.model.paths import OTHER
from benchlib.opencl import fold
from benchlib.opencl.blame import Folded, apportion
from benchlib.opencl.lanes import busy
from benchlib.record.commands import (
    MAX_OPERATIONS,
    DeviceBooks,
    WaitRecord,
    device_books,
)
from benchlib.record.ledger import QueueLabel
from benchlib.record.stack import Stack, find_stack


class Wait:
    """One call that may block."""

    __slots__ = ("call", "end", "ended", "queue", "start", "tally", "track")

    def __init__(self, stack: Stack, call: str, queue: QueueLabel | None = None) -> None:
        self.tally = stack.top.tally
        self.track = stack.track
        self.call = call
        self.queue = queue
        self.ended = False
        self.start = self.tally.books.clock()

    def begin(self) -> None:
        fold.waits[self] = {}

    def finish(self, end: int | None = None) -> None:
        tally = self.tally
        end = max(self.start, tally.books.clock() if end is None else end)
        self.end, self.ended = end, True
        tally.wait_ns += end - self.start
        tally.owner.waits += self.call != "flush"  # That one is benchlib's, not the program's.
        fold.fold()

    def blame(self, folded: Folded) -> None:
        """Whoever folds first after the wait has ended calls this."""
        books, account = device_books(self.tally.books), self.tally.path
        blames = apportion(account, self.start, self.end, self.queue, folded) if folded else {}
        for key, ns in blames.items():
            if key not in books.blames and len(books.blames) >= MAX_OPERATIONS:
                key = (account, OTHER, OTHER, False)
            books.blames[key] += ns
        books.wait_count += 1
        books.waits.append(WaitRecord(account, self.call, self.start, self.end, self.track, blames))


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
