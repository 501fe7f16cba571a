"""The hot path for blocks: entering an account, and leaving it."""

from __future__ import annotations

from threading import get_ident
from types import TracebackType
from typing import NoReturn
from weakref import ref

from benchlib.model.paths import AccountLike, spell
from benchlib.record.compiled import slow_path, twin
from benchlib.record.provenance import Place
from benchlib.record.stack import Entry, active, find_stack, running_task

slow_path(spell)


def push(entry: Entry, spelling: str, place: Place | None, resume: bool) -> None:
    """Open `entry` on the caller's stack. Its `stack` stays None if it is not to be billed."""
    entry.stack = None
    stack = find_stack(True)
    if stack is None:
        return
    books = stack.books
    try:
        tally = stack.top.tally.moves[spelling]
    except KeyError:
        tally = books.move(stack.top.tally, spelling, place)
    if tally is None:
        return
    if books.cpu:
        stack.charge_cpu()
    clock = books.clock

    # `Stack.charge` and the push, with no call between them at which Ctrl-C could strike.
    step = clock() - stack.since
    step = step if step >= 0 else 0
    entry.start = stack.since = stack.since + step
    entry.parent = top = stack.top
    top.tally.self_ns += step
    entry.tally = tally
    entry.stack = stack
    stack.top = entry
    top.tally.nested += 1
    if not resume:
        tally.calls += 1


def pop(entry: Entry, kind: type[BaseException] | None, resume: bool) -> None:
    """Close `entry`, if it is open."""
    stack = entry.stack
    if stack is None:
        return
    if stack.books.closed:
        stack.rebase()
    books = stack.books
    if books.cpu:
        stack.charge_cpu()
    clock = books.clock

    step = clock() - stack.since
    step = step if step >= 0 else 0
    entry.end = stack.since = now = stack.since + step
    top = stack.top
    top.tally.self_ns += step
    if top is entry:
        stack.top = entry.parent  # type: ignore[assignment]
    else:
        stack.unlink(entry)
    entry.stack = entry.parent = entry.block = None

    entry.track = stack.track
    tally = entry.tally
    tally.stays += 1
    if not resume:
        if kind is not None and kind is not GeneratorExit:
            tally.errors += 1
        tally.spans.add(now - entry.start)
    tally.timeline.append(entry)


@twin
class Block:
    """Makes an account the current one for the length of a `with` statement."""

    __slots__ = ("__weakref__", "again", "busy", "entry", "place", "resume", "spelling")
    spelling: str
    place: Place | None
    resume: bool
    """Whether this is one of several stays that make up a call, which the caller then counts."""
    entry: Entry | None
    busy: bool
    again: list[tuple[object, Block]] | None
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
        push(entry, self.spelling, self.place, self.resume)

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

    def __call__(self, function: object) -> NoReturn:
        raise TypeError("bill_to is for `with` blocks: for a function, write @billed(...)")


@twin
def bill_to(account: AccountLike) -> Block:
    """Bill the time of a `with` block, and the commands enqueued in it, to `account`.

    Paths are absolute, unless they start with "./".
    """
    block = Block()  # An `__init__` would add a tenth to the cost of a block.
    block.spelling = account if type(account) is str else spell(account)
    block.place = block.entry = block.again = None
    block.resume = block.busy = False
    return block


@twin
def block_at(spelling: str, place: Place | None, /) -> Block:
    """`bill_to`, for a block whose place in the user's code is not where it is entered."""
    block = bill_to(spelling)
    block.place = place
    return block


@slow_path
def enter_again(block: Block) -> None:
    """One `bill_to(...)` object may be shared by threads and tasks, or entered recursively."""
    inner = block_at(block.spelling, block.place)
    if block.again is None:
        block.again = []
    inner.__enter__()
    block.again.append(((get_ident(), running_task()), inner))


@slow_path
def exit_again(block: Block, kind: type[BaseException] | None) -> bool:
    """Leave the caller's latest further entry, unless it is the first entry that is meant."""
    again, caller = block.again or [], (get_ident(), running_task())
    entries = [item for item in again[:] if item[0] == caller] or ([] if block.busy else again)
    if not entries:
        return False
    latest = entries[-1]
    again.remove(latest)
    latest[1].__exit__(kind, None, None)
    return True
