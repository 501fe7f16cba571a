"""The hot path for blocks: entering an account, and leaving it."""

from __future__ import annotations

from types import TracebackType
from typing import NoReturn
from weakref import ref

from benchlib.accounts.core import slow_path, twin
from benchlib.accounts.stack import Entry
from benchlib.accounts.stacks import active, find_stack, running_tasks
from benchlib.accounts.totals import ENDED_BLOCK
from benchlib.model.paths import AccountLike, spell
from benchlib.runtime.originals import get_ident
from benchlib.runtime.provenance import Frame

slow_path(spell)


def push(entry: Entry, raw_path: str, source: Frame | None, resume: bool) -> None:
    """Open `entry` on the caller's stack. Its `stack` stays None if it is not to be billed."""
    entry.stack = None
    stack = find_stack(True)
    if stack is None:
        return
    tree = stack.tree
    try:
        nesting = stack.top.nesting.resolved_paths[raw_path]
    except KeyError:
        nesting = tree.resolve(stack.top.nesting, raw_path, source)
    if nesting is None:
        return
    if tree.cpu:
        stack.charge_cpu()
    clock = tree.clock

    # `Stack.charge` and the push, with no call between them at which Ctrl-C could strike.
    step = clock() - stack.since
    step = step if step >= 0 else 0
    entry.start = stack.since = stack.since + step
    entry.parent = top = stack.top
    top.nesting.ns += step
    entry.totals = totals = nesting.totals
    entry.nesting = nesting
    entry.stack = stack
    stack.top = entry
    top.totals.nested += 1
    if not resume:
        totals.calls += 1
    stack.cell[0] = stack.sampled[0] = stack.top.totals.number
    if tree.closed:  # Another thread has reset meanwhile.
        stack.rebase()
    if stack.is_task:
        stack.follow_task()


def pop(entry: Entry, kind: type[BaseException] | None, resume: bool) -> None:
    """Close `entry`, if it is open."""
    stack = entry.stack
    if stack is None:
        return
    if stack.tree.closed:
        stack.rebase()
    tree = stack.tree
    if tree.cpu:
        stack.charge_cpu()
    clock = tree.clock

    step = clock() - stack.since
    step = step if step >= 0 else 0
    entry.end = stack.since = now = stack.since + step
    top = stack.top
    top.nesting.ns += step
    if top is entry:
        stack.top = entry.parent  # type: ignore[assignment]
    else:
        stack.unlink(entry)
    entry.stack = entry.parent = entry.block = None

    stack.cell[0] = stack.sampled[0] = stack.top.totals.number
    totals = entry.totals
    totals.ended += 1
    if not resume:
        if kind is not None and kind is not GeneratorExit:
            totals.errors += 1
        totals.spans.add(now - entry.start)
    totals.timeline.append(ENDED_BLOCK.pack(totals.number, entry.start, now) + stack.track)
    if tree.closed:
        stack.rebase()
    if top is not entry:
        stack.renest()
    if stack.is_task:
        stack.follow_task()
    if now >= totals.window_end and not resume:
        totals.next_window(now, now - entry.start)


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
        if active.stacks is None:
            return
        self.entry = entry = Entry()
        entry.block = ref(self)
        push(entry, self.raw_path, self.source, self.resume)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self.again and exit_again(self, kind):
            return
        if self.entry is not None:
            pop(self.entry, kind, self.resume)
        self.busy = False

    def __reduce__(self) -> tuple[object, ...]:
        return reduce_block(self.raw_path)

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


@slow_path
def reduce_block(raw_path: str) -> tuple[object, ...]:
    """A copy is a block that nobody has entered, of whichever core the process has."""
    return _restored, (raw_path,)


def _restored(raw_path: str) -> BillTo:
    return bill_to(raw_path)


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
