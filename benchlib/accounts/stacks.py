"""Which stack a caller is on: there is one for each thread, and one for each task in a block."""

from __future__ import annotations

import sys
from typing import Any
from weakref import WeakValueDictionary, ref

from benchlib.accounts import tasks
from benchlib.accounts.core import core, slow_path
from benchlib.accounts.stack import Stack
from benchlib.accounts.task_stack import TaskStack
from benchlib.accounts.totals import AccountTree
from benchlib.runtime import cells, threads
from benchlib.runtime.originals import thread


class Stacks:
    """All the stacks of one benchmark. Each is forgotten with its thread, or its task's block."""

    def __init__(self, tree: AccountTree) -> None:
        self.tree = tree
        self.is_active = False
        self.local = thread._local()
        self.main = Stack(self, threads.main, tree.root)
        self._others: WeakValueDictionary[object, Stack] = WeakValueDictionary()

    def all(self) -> list[Stack]:
        others = (reference() for reference in self._others.valuerefs())
        return [self.main, *(stack for stack in others if stack is not None)]

    def of_thread(self) -> Stack:
        stack: Stack | None = getattr(self.local, "stack", None)
        if stack is None:
            stack, owner = self.main, threads.current()
            if owner is not stack.owner:
                outside = self.tree.root.stand_in(paused=False)
                stack = self._others[object()] = Stack(self, owner, outside)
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
        if enclosing:
            outer = self.of_task(enclosing, outer, False)
        if not entering:
            return outer
        if not (isinstance(stack, TaskStack) and stack.stands_on(outer)):
            stack = self._others[ref(task)] = outer.latest_task = TaskStack(task, outer)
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
        previous.is_active = False
        for stack in previous.all():
            stack.withdraw()
    cells.default[0] = stacks.tree.root.stand_in(paused=False).number if stacks else cells.UNBILLED
    if stacks is not None:
        stacks.is_active = True
        for stack in stacks.all():
            stack.announce()


def running_tasks() -> list[Any]:
    """Those that this thread is inside, the innermost first."""
    if active.modules != (modules := len(sys.modules)):
        active.schedulers, complete = tasks.imported_schedulers()
        cells.task_lookups[:] = [scheduler.lookup for scheduler in active.schedulers]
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
