"""The stacks of open blocks: one for each thread, and one for each task that is in a block.

There are no locks, since a signal handler or a `__del__` may enter a block at any moment.
CPython switches threads and runs handlers only at calls and jumps, so each update computes
first and then commits in plain assignments. On 3.10, a branch that is skipped counts as a jump.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary, ref

from benchlib.accounts import tasks
from benchlib.accounts.core import StackFields, core, slow_path, twin
from benchlib.accounts.totals import AccountTotals, AccountTree
from benchlib.runtime import cells, threads
from benchlib.runtime.originals import get_ident, thread, time
from benchlib.runtime.threads import Thread

_UNREAD = cells.cell(cells.UNBILLED)


@twin
class Entry:
    """One open block, as a link of its stack."""

    __slots__ = ("block", "end", "parent", "stack", "start", "totals")
    totals: AccountTotals
    parent: Entry | None
    stack: Stack | None
    """None once it has closed."""
    block: Callable[[], object] | None
    """A weak reference, by which the Python hot path notices an exit that never ran."""
    start: int
    end: int


class Stack(StackFields):
    """`top.totals` is the current account, and has been charged up to the moment `since`."""

    def __init__(self, stacks: Stacks, owner: Thread, task: str | None = None) -> None:
        self.stacks = stacks
        self.tree = stacks.tree
        self.owner = owner
        self.thread = owner.ident
        self.task = task
        self.track = threads.pack_track(owner, task)
        self.has_tasks = False
        self.cell = _UNREAD
        """Where it writes the current account's number: its thread's cell, if that is enough."""
        self.since = self.tree.started
        self.cpu_since = 0
        self.base = self.top = Entry()
        """Stays at the bottom, for the time outside any block."""
        self.base.totals = self.tree.root.stand_in(paused=False)
        self.base.parent = self.base.block = None

    def entries(self) -> list[Entry]:
        """The open blocks, innermost first."""
        found, entry = [], self.top
        while (parent := entry.parent) is not None:
            found.append(entry)
            entry = parent
        return found

    def announce(self) -> None:
        """Have the thread's cell follow this stack, if that is the current benchmark's."""
        if self.task is not None or self.stacks is not active.stacks:
            return
        self.cell = self.owner.cell_outside_tasks if self.has_tasks else self.owner.cell
        while True:  # Its thread may be entering a block meanwhile.
            top = self.top
            current = self.stacks.tree.counterpart(top.totals)
            self.owner.cell_outside_tasks[0] = current.number
            self.owner.cell[0] = cells.ASK if self.has_tasks else current.number
            if top is self.top:
                return

    def charge(self) -> None:
        """Bill the current account up to now."""
        if self.tree.cpu:
            self.charge_cpu()
        step = self.tree.clock() - self.since
        step = step if step >= 0 else 0  # A signal handler may have charged past the reading.
        self.top.totals.self_ns += step
        self.since += step

    def charge_cpu(self) -> None:
        if self.thread == get_ident():
            now = time.thread_time_ns()
            if not self.cpu_since:
                self.cpu_since = now
            elif self.cpu_since < now:
                self.top.totals.cpu_ns += now - self.cpu_since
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
        tree = self.stacks.tree
        for entry in self.entries():
            carry_over(entry, tree)
        self.base.totals = tree.counterpart(self.base.totals)
        if self.tree is not tree:
            self.tree, self.since, self.cpu_since = tree, tree.started, 0
        self.announce()

    def refresh(self) -> None:
        """Follow a reset, and close the blocks whose `__exit__` a Ctrl-C kept from running."""
        if self.tree.closed:
            self.rebase()
        while (block := self.top.block) is not None and block() is None:
            self.charge()
            entry = self.top
            self.top = entry.parent or self.base
            entry.stack = entry.parent = None
            entry.totals.errors += 1
            self.announce()


def carry_over(entry: Entry, tree: AccountTree) -> None:
    """Let a block that began before `tree` was opened go on in it, from zero."""
    totals = tree.counterpart(entry.totals)
    if entry.totals is not totals:
        entry.totals, entry.start = totals, tree.started
        totals.calls += 1


class Stacks:
    """All the stacks of one benchmark. Each is forgotten with its thread, or its task's block."""

    def __init__(self, tree: AccountTree) -> None:
        self.tree = tree
        self.local = thread._local()
        self.main = Stack(self, threads.main)
        self.main.base.totals = tree.root
        self._others: WeakValueDictionary[object, Stack] = WeakValueDictionary()

    def all(self) -> list[Stack]:
        others = (reference() for reference in self._others.valuerefs())
        return [self.main, *(stack for stack in others if stack is not None)]

    def of_thread(self) -> Stack:
        stack: Stack | None = getattr(self.local, "stack", None)
        if stack is None:
            stack, owner = self.main, threads.current()
            if owner is not stack.owner:
                stack = self._others[object()] = Stack(self, owner)
                stack.announce()
            self.local.stack = stack
        return stack

    def of_task(self, running: list[Any], outer: Stack, entering: bool) -> Stack:
        """A task in no block of its own acts in the account of whatever runs it."""
        task, *enclosing = running
        stack = self._others.get(ref(task))
        if stack is not None:
            stack.refresh()
            if stack.top is not stack.base:
                return stack
        if entering and not outer.has_tasks:
            outer.has_tasks = True
            outer.announce()
        if enclosing:
            outer = self.of_task(enclosing, outer, False)
        if not entering:
            return outer
        stack = self._others[ref(task)] = Stack(self, outer.owner, tasks.name_of(task))
        current = outer.top.totals
        stack.tree, stack.base.totals = outer.tree, current.stand_in(paused=current.paused)
        return stack


class Active:
    """What the hot paths read first."""

    stacks: Stacks | None
    """The current benchmark's, or None while it is off."""
    local: object
    recent: Stack | None
    """The core's memory of `local.stack`."""
    schedulers: list[tasks.Scheduler]
    modules: int
    """The length of `sys.modules` when the schedulers were last looked for."""


active: Active = core.active if core else Active()
active.stacks = active.local = active.recent = None
active.schedulers, active.modules = [], 0


def activate(stacks: Stacks | None) -> None:
    """Send blocks and commands to these stacks from now on. Call it after a reset too."""
    previous = active.stacks
    active.stacks, active.local, active.recent = stacks, stacks.local if stacks else None, None
    if previous is not None and previous is not stacks:
        for stack in previous.all():
            stack.cell, stack.owner.cell[0] = _UNREAD, cells.DEFAULT
    cells.default[0] = stacks.tree.root.stand_in(paused=False).number if stacks else cells.UNBILLED
    for stack in stacks.all() if stacks else ():
        stack.announce()


def running_tasks() -> list[Any]:
    """Those that this thread is inside, the innermost first."""
    if active.modules != (modules := len(sys.modules)):
        active.schedulers, complete = tasks.imported_schedulers()
        active.modules = modules if complete else 0
    running = (s.current_task() for s in active.schedulers if s.is_running() is not None)
    return [task for task in running if task is not None]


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
    if stack.tree.closed or (block is not None and block() is None):
        stack.refresh()
    if (active.schedulers or active.modules != len(sys.modules)) and (running := running_tasks()):
        return stacks.of_task(running, stack, entering)
    return stack


def current_number() -> int:
    stack = find_stack()
    return stack.top.totals.number if stack else cells.UNBILLED
