"""The stacks of open blocks: one for each thread, and one for each task that is in a block.

There are no locks, since a signal handler or a `__del__` may enter a block at any moment.
CPython switches threads and runs handlers only at calls and jumps, so each update computes
first and then commits in plain assignments. On 3.10, a branch that is skipped counts as a jump.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary, ref

from benchlib.record.books import Books, Tally
from benchlib.record.compiled import StackFields, core, slow_path, twin

if TYPE_CHECKING:
    from benchlib.record.commands import Route

TrackFields = tuple[int, str, bool]
"""The fields of a `Track`."""


@twin
class Entry:
    """One stay in an account: a link of a stack while open, then an item of the timeline."""

    __slots__ = ("block", "end", "parent", "stack", "start", "tally", "track")
    tally: Tally
    parent: Entry | None
    stack: Stack | None
    """None once it has closed."""
    block: Callable[[], object] | None
    """A weak reference, by which the Python hot path notices an exit that never ran."""
    track: TrackFields
    start: int
    end: int


class Stack(StackFields):
    """`top.tally` is the current account, and has been charged up to the moment `since`."""

    def __init__(self, stacks: Stacks, track: TrackFields, thread: Stack | None = None) -> None:
        self.stacks = stacks
        self.books = stacks.books
        self.track = track
        self.thread = track[0]
        self.thread_track: TrackFields = thread.track if thread else track
        self.since = self.books.started
        self.cpu_since = 0
        self.waiting_since: int | None = None
        """Set while its thread is blocked on a device."""
        self.base = self.top = Entry()
        """Stays at the bottom, for the time outside any block."""
        self.base.tally = self.books.root.stand_in(paused=False)
        self.base.parent = self.base.block = None
        # A task shares its thread's memory of how it enqueues.
        self.routes: dict[object, Route] = thread.routes if thread else {}
        self.launches: dict[object, Iterator[int]] = thread.launches if thread else {}

    def entries(self) -> list[Entry]:
        """The open blocks, innermost first."""
        found, entry = [], self.top
        while (parent := entry.parent) is not None:
            found.append(entry)
            entry = parent
        return found

    def charge(self) -> int:
        """Bill the current account up to now, and return that moment."""
        if self.books.cpu:
            self.charge_cpu()
        step = self.books.clock() - self.since
        step = step if step >= 0 else 0  # A signal handler may have charged past the reading.
        self.top.tally.self_ns += step
        self.since += step
        return self.since

    def charge_cpu(self) -> None:
        if self.thread == threading.get_ident():
            now = time.thread_time_ns()
            if not self.cpu_since:
                self.cpu_since = now
            elif self.cpu_since < now:
                self.top.tally.cpu_ns += now - self.cpu_since
                self.cpu_since = now

    def unlink(self, entry: Entry) -> None:
        """Take out an entry wherever it stands: an abandoned generator's is closed late."""
        if self.top is entry and entry.parent is not None:
            self.top = entry.parent
        for above in self.entries():
            if above.parent is entry:
                above.parent = entry.parent

    def rebase(self) -> None:
        """Carry the open blocks over a reset. A stack does this itself, when it is next used."""
        books = self.stacks.books
        for entry in self.entries():
            carry_over(entry, books)
        self.base.tally = books.counterpart(self.base.tally)
        self.routes.clear()
        self.launches.clear()
        if self.books is not books:
            self.books, self.since, self.cpu_since = books, books.started, 0

    def drop_abandoned(self) -> None:
        """Close the blocks whose `__exit__` a Ctrl-C stopped before its first statement."""
        while (block := self.top.block) is not None and block() is None:
            self.charge()
            entry = self.top
            self.top = entry.parent or self.base
            entry.stack = entry.parent = None
            entry.tally.errors += 1


def carry_over(entry: Entry, books: Books) -> None:
    """Let a block that began before `books` were opened go on in them, from zero."""
    tally = books.counterpart(entry.tally)
    if entry.tally is not tally:
        entry.tally, entry.start = tally, books.started
        tally.calls += 1


class Stacks:
    """All the stacks of one benchmark. Each is forgotten with its thread, or its task's block."""

    def __init__(self, books: Books) -> None:
        self.books = books
        self.local = threading.local()
        thread = threading.main_thread()
        self.main = Stack(self, (thread.ident or 0, thread.name, False))
        self.main.base.tally = books.root
        self._others: WeakValueDictionary[object, Stack] = WeakValueDictionary()

    def all(self) -> list[Stack]:
        others = (reference() for reference in self._others.valuerefs())
        return [self.main, *(stack for stack in others if stack is not None)]

    def of_thread(self) -> Stack:
        stack: Stack | None = getattr(self.local, "stack", None)
        if stack is None:
            stack, ident = self.main, threading.get_ident()
            if ident != stack.thread:
                stack = Stack(self, (ident, threading.current_thread().name, False))
                self._others[object()] = stack
            self.local.stack = stack
        return stack

    def of_task(self, task: Any, thread: Stack, entering: bool) -> Stack:
        """A task in no block of its own acts in its thread's current account."""
        stack = self._others.get(ref(task))
        if stack is not None:
            refresh(stack)
            if stack.top is not stack.base:
                return stack
        if not entering:
            return thread
        stack = self._others[ref(task)] = Stack(
            self, (thread.thread, task.get_name(), True), thread
        )
        current = thread.top.tally
        stack.books, stack.base.tally = thread.books, current.stand_in(paused=current.paused)
        return stack


class Active:
    """What the hot paths read first: the current benchmark's stacks, or None while it is off."""

    stacks: Stacks | None
    local: threading.local | None
    recent: Stack | None
    """The core's memory of `local.stack`."""
    countdown: int
    """Enqueues left until the next fold."""


active: Active = core.active if core else Active()
active.stacks = active.local = active.recent = None
active.countdown = 0


_modules = sys.modules


def running_task() -> object:
    try:
        asyncio = _modules["asyncio"]
        loop = asyncio._get_running_loop()
        return loop and asyncio.current_task(loop)
    except (KeyError, AttributeError):  # It is not imported, or only half.
        return None


def refresh(stack: Stack) -> None:
    if stack.books.closed:
        stack.rebase()
    stack.drop_abandoned()


@slow_path
def find_stack(entering: bool = False) -> Stack | None:
    """The caller's stack, up to date. None while benchlib is off."""
    stacks = active.stacks
    if stacks is None:
        return None
    try:
        stack: Stack = stacks.local.stack
    except AttributeError:
        stack = stacks.of_thread()
    block = stack.top.block
    if stack.books.closed or (block is not None and block() is None):
        refresh(stack)
    if "asyncio" in _modules and (task := running_task()) is not None:
        return stacks.of_task(task, stack, entering)
    return stack
