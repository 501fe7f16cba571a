"""The stack of a task that is in a block, and what that means for the stack that runs the task."""

from __future__ import annotations

from typing import Any
from weakref import ref

from benchlib.accounts import tasks
from benchlib.accounts.stack import Stack
from benchlib.runtime import cells


class TaskStack(Stack):
    """Like any block, a task's stops the clock of the block round it: here, round the event loop.

    A greenlet takes turns with the main one, and is not inside its blocks. So it stops only the
    clock of the time outside them.
    """

    def __init__(self, task: Any, outer: Stack) -> None:
        current = outer.top.totals
        outside = current.stand_in(paused=current.paused)
        super().__init__(outer.stacks, outer.owner, outside, tasks.name_of(task))
        self._outer = outer
        self._enclosing = outer.base if tasks.is_greenlet(task) else outer.top
        self._id, self._task = id(task), ref(task)
        self._own_cell = cells.cell(cells.UNBILLED)
        self._on_death: object = None

    def follow_task(self) -> None:
        outer, task = self._outer, self._task()
        in_block = task is not None and self.top is not self.base
        peers = outer.tasks.get(self._enclosing, set())
        if in_block == (self in peers):
            return
        outer.refresh()
        outer.charge(self.since if task is not None else None)
        if in_block:
            self.tree.has_tasks = True
            self._on_death = ref(task, lambda _: self.follow_task())
            outer.tasks.setdefault(self._enclosing, peers).add(self)
        else:
            self._on_death = None
            self.owner.task_cells.pop(self._id, None)
            peers.discard(self)
            if not peers:
                outer.tasks.pop(self._enclosing, None)
        outer.renest()
        self.announce()
        outer.announce()

    def _take_cells(self) -> None:
        peers = self._outer.tasks.get(self._enclosing, ())
        self.cell = self._own_cell
        self.sampled = self.owner.sampled if self in peers and len(peers) == 1 else cells.UNREAD
        if self in peers:
            self.owner.task_cells[self._id] = self.cell
