"""The hot path for blocks: entering an account, and leaving it."""

from __future__ import annotations

import copyreg
from types import TracebackType
from typing import NoReturn
from weakref import ref

from benchlib.accounts.core import slow_path, twin
from benchlib.accounts.stack import Entry, Stack
from benchlib.accounts.stacks import active, find_stack, running_tasks
from benchlib.accounts.totals import ENDED_BLOCK
from benchlib.model.paths import AccountLike, spell
from benchlib.runtime.originals import get_ident
from benchlib.runtime.provenance import Frame

slow_path(spell)


@twin
class BillTo:
    """Makes an account the current one for the length of a `with` statement."""

    __slots__ = ("__weakref__", "again", "busy", "entry", "raw_path", "resume", "source")
    raw_path: str
    source: Frame | None
    resume: bool
    """Whether this is one of several blocks that make up a call, which the caller then counts."""
    entry: Entry | None
    busy: bool
    again: list[tuple[object, BillTo]] | None
    """Further blocks, for as long as this one is entered more than once."""

    def __enter__(self) -> None:
        if self.busy or self.again:
            enter_again(self)
            return
        self.busy = True
        if active.stacks and (stack := find_stack(True)):
            self._push(stack)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self.again and exit_again(self, kind):
            return
        if self.entry is not None and self.entry.stack is not None:
            self._pop(self.entry, self.entry.stack, kind)
        self.busy = False

    def _push(self, stack: Stack) -> None:
        try:
            nesting = stack.top.nesting.resolved_paths[self.raw_path]
        except KeyError:
            nesting = stack.tree.resolve(stack.top.nesting, self.raw_path, self.source)
        if nesting is None:
            return
        entry = Entry()
        entry.block, entry.nesting, entry.totals = ref(self), nesting, nesting.totals
        stack.charge()

        # No call in these lines, at which Ctrl-C could strike.
        entry.stack, entry.parent, entry.start = stack, stack.top, stack.since
        stack.top.totals.nested += 1
        stack.top = self.entry = entry
        entry.totals.calls += not self.resume
        stack.cell[0] = stack.sampled[0] = entry.totals.number
        if stack.tree.closed:  # Another thread has reset meanwhile.
            stack.rebase()
        if stack.is_task:
            stack.follow_task()

    def _pop(self, entry: Entry, stack: Stack, kind: type[BaseException] | None) -> None:
        if stack.tree.closed:
            stack.rebase()
        stack.charge()
        if was_top := stack.top is entry:
            stack.top = entry.parent  # type: ignore[assignment]
        else:
            stack.unlink(entry)
        entry.stack = entry.parent = entry.block = None
        stack.cell[0] = stack.sampled[0] = stack.top.totals.number

        totals, entry.end = entry.totals, stack.since
        totals.ended += 1
        totals.timeline.append(
            ENDED_BLOCK.pack(totals.number, entry.start, entry.end) + stack.track
        )
        if stack.tree.closed:
            stack.rebase()
        if not was_top:
            stack.renest()
        if stack.is_task:
            stack.follow_task()
        if not self.resume:
            totals.end_call(kind, entry.end - entry.start, entry.end)

    def __repr__(self) -> str:
        return f"bill_to({self.raw_path!r})"

    def __call__(self, function: object) -> NoReturn:
        raise TypeError("bill_to is for `with` blocks: for a function, write @billed(...)")


@twin
def bill_to(account: AccountLike) -> BillTo:
    """Bill the time of a `with` block, and the commands enqueued in it, to `account`.

    Paths are absolute, unless they start with "./".
    """
    block = BillTo()  # An `__init__` would add a tenth to the cost of a block.
    block.raw_path = account if type(account) is str else spell(account)
    block.source = block.entry = block.again = None
    block.resume = block.busy = False
    return block


@twin
def block_at(raw_path: str, source: Frame | None, /) -> BillTo:
    """`bill_to`, for a block that is shown with another line than the one that enters it."""
    block = bill_to(raw_path)
    block.source = source
    return block


def _restored(raw_path: str) -> BillTo:
    """A copy is a block that nobody has entered, of whichever core the process has."""
    return bill_to(raw_path)


copyreg.pickle(BillTo, lambda block: (_restored, (block.raw_path,)))


@slow_path
def enter_again(block: BillTo) -> None:
    """One `bill_to(...)` object may be shared by threads and tasks, or entered recursively."""
    inner = block_at(block.raw_path, block.source)
    if block.again is None:
        block.again = []
    inner.__enter__()
    block.again.append(((get_ident(), *running_tasks()), inner))


@slow_path
def exit_again(block: BillTo, kind: type[BaseException] | None) -> bool:
    """Leave the caller's latest further entry, unless it is the first entry that is meant."""
    again, caller = block.again or [], (get_ident(), *running_tasks())
    entries = [item for item in again[:] if item[0] == caller] or ([] if block.busy else again)
    if not entries:
        return False
    latest = entries[-1]
    again.remove(latest)
    latest[1].__exit__(kind, None, None)
    return True
