"""The stack of a task that is in a block, and what that means for the stack that runs the task."""

from __future__ import annotations

from functools import partial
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
        self._entered_from = outer.top
        current = outer.top.totals
        outside = current.stand_in(paused=current.paused)
        super().__init__(outer.stacks, outer.owner, outside, tasks.name_of(task))
        self.tree.has_tasks = True
        self._outer = outer
        self._enclosing = outer.base if tasks.is_greenlet(task) else outer.top
        self._id, self._task = id(task), ref(task, partial(_follow_death, ref(self)))
        self._own_cell = cells.cell(cells.UNBILLED)
        self._in_block: bool | None = False
        """As far as `follow_task` has acted on it. None if that was interrupted."""

    def stands_on(self, outer: Stack) -> bool:
        """Whether it still serves for a block that is entered from there."""
        return outer is self._outer and outer.top is self._entered_from

    def refresh(self) -> None:
        super().refresh()
        self.follow_task()

    def follow_task(self) -> None:
        """Ctrl-C can strike anywhere in here, so each step can be done again by `refresh`."""
        outer, enclosing, is_alive = self._outer, self._enclosing, self._task() is not None
        in_block = is_alive and self.top is not self.base
        if in_block is self._in_block:
            return
        self._in_block = None
        if outer.tree.closed:
            outer.rebase()
        outer.charge(self.since if is_alive else None)
        peers = outer.tasks.setdefault(enclosing, set())
        if in_block:
            peers.add(self)
        else:
            self.owner.task_cells.pop(self._id, None)
            self.sampled = cells.UNREAD
            peers.discard(self)
            if not peers:
                outer.tasks.pop(enclosing, None)
        outer.renest_entry(enclosing)
        if in_block:
            self.announce()
        if peers != {self}:
            outer.announce()
        self._in_block = in_block

    def _take_cells(self) -> None:
        peers = self._outer.tasks.get(self._enclosing, ())
        self.cell = self._own_cell
        self.sampled = self.owner.sampled if self in peers and len(peers) == 1 else cells.UNREAD
        if self in peers:
            self.owner.task_cells[self._id] = self.cell


def _follow_death(reference: ref[TaskStack], _: object) -> None:
    """A task can end with a block open."""
    if (stack := reference()) is not None:
        stack.follow_task()
