"""A stack of open blocks, and the clock that it charges to the innermost.

There are no locks, since a signal handler or a `__del__` may enter a block at any moment.
CPython switches threads and runs handlers only at calls and jumps, so each update computes
first and then commits in plain assignments. On 3.10, a branch that is skipped counts as a jump.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

from benchlib.accounts.core import StackFields, twin
from benchlib.accounts.totals import AccountTotals, AccountTree, Nesting
from benchlib.runtime import cells, threads
from benchlib.runtime.originals import get_ident, time
from benchlib.runtime.threads import Thread

if TYPE_CHECKING:
    from benchlib.accounts.stacks import Stacks


@twin
class Entry:
    """One open block, as a link of its stack."""

    __slots__ = ("block", "end", "nesting", "parent", "stack", "start", "totals")
    totals: AccountTotals
    nesting: Nesting
    """What gets the time while this block is the innermost."""
    parent: Entry | None
    stack: Stack | None
    """None once it has closed."""
    block: Callable[[], object] | None
    """A weak reference, by which the Python hot path notices an exit that never ran."""
    start: int
    end: int


class Stack(StackFields):
    """`top.totals` is the current account, and has been charged up to the moment `since`."""

    def __init__(
        self, stacks: Stacks, owner: Thread, outside: AccountTotals, task: str | None = None
    ) -> None:
        self.stacks = stacks
        self.tree = outside.tree
        self.owner = owner
        self.thread = owner.ident
        self.is_task = task is not None
        self.track = threads.pack_track(owner, task)
        self.cell = self.sampled = cells.UNREAD
        """Where it writes the current account's number, for the layer and for the sampler."""
        self.since = self.tree.started
        self.cpu_since = 0
        self.base = self.top = Entry()
        """Stays at the bottom, for the time outside any block."""
        self.base.totals, self.base.nesting = outside, self.tree.nesting(outside)
        self.base.parent = self.base.block = None
        self.tasks: dict[Entry, set[Stack]] = {}
        """By entry, the tasks whose open blocks have stopped its clock."""
        self.latest_task: Stack | None = None
        """Kept alive, since its task may well enter another block."""

    def entries(self) -> list[Entry]:
        """The open blocks, innermost first."""
        found, entry = [], self.top
        while (parent := entry.parent) is not None:
            found.append(entry)
            entry = parent
        return found

    def announce(self) -> None:
        """Have the layer and the sampler follow this stack, if it is the current benchmark's."""
        if not self.stacks.is_active:
            return
        self._take_cells()
        while True:  # Its thread may be entering a block meanwhile.
            top = self.top
            self.cell[0] = self.sampled[0] = self.stacks.tree.counterpart(top.totals).number
            if top is self.top:
                break
        # The sampler follows a task only while that is alone, so two show whether one is.
        for task in list(islice(self.tasks.get(top, ()), 2)):
            task.announce()

    def _take_cells(self) -> None:
        self.cell, self.sampled = self.owner.cell, self.owner.sampled

    def withdraw(self) -> None:
        """Undo `announce`, since another benchmark is current now."""
        self.cell = self.sampled = cells.UNREAD
        self.owner.cell[0] = self.owner.sampled[0] = cells.DEFAULT
        self.owner.task_cells.clear()

    def charge(self, until: int | None = None) -> None:
        """Bill the current account up to that moment, or up to now."""
        if self.tree.cpu:
            self.charge_cpu()
        step = (self.tree.clock() if until is None else until) - self.since
        step = step if step >= 0 else 0  # A signal handler may have charged past the reading.
        self.top.nesting.ns += step
        self.since += step

    def charge_cpu(self) -> None:
        if self.thread == get_ident():
            now = time.thread_time_ns()
            if not self.cpu_since:
                self.cpu_since = now
            elif self.cpu_since < now:
                self.top.nesting.cpu_ns += now - self.cpu_since
                self.cpu_since = now

    def unlink(self, entry: Entry) -> None:
        """Take out an entry wherever it stands: an abandoned generator's is closed late."""
        if self.top is entry and entry.parent is not None:
            self.top = entry.parent
        for above in self.entries():
            if above.parent is entry:
                above.parent = entry.parent

    def renest(self) -> None:
        """Work out each entry's nesting anew, after a change that was no plain push or pop."""
        for entry in reversed([*self.entries(), self.base]):
            self.renest_entry(entry)

    def renest_entry(self, entry: Entry) -> None:
        tree, parent = self.stacks.tree, entry.parent
        totals = tree.counterpart(entry.totals)
        nesting = tree.nesting(totals, parent.nesting if parent else None)
        if self.tasks.get(entry) and not totals.paused:
            nesting = tree.nesting(totals.stand_in(paused=False), nesting)
        entry.nesting = nesting

    def follow_task(self) -> None:
        """Called after each push and pop, if `is_task`."""

    def rebase(self) -> None:
        """Carry the open blocks over a reset. A stack does this itself, when it is next used."""
        tree = self.stacks.tree
        for entry in self.entries():
            carry_over(entry, tree)
        self.base.totals = tree.counterpart(self.base.totals)
        self.renest()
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
