"""The hot path for blocks: entering an account, and leaving it."""

from __future__ import annotations

from threading import get_ident
from types import TracebackType
from weakref import ref

from benchlib.model.paths import AccountLike, spell
from benchlib.record.compiled import slow_path, twin
from benchlib.record.provenance import Place
from benchlib.record.stack import Entry, find_stack, running_task

slow_path(spell)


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
        stack = find_stack(True)
        if stack is None:
            return
        books, current = stack.books, stack.top.tally
        try:
            tally = current.moves[self.spelling]
        except KeyError:
            tally = books.move(current, self.spelling, self.place)
        if tally is None:
            return
        entry = Entry()
        entry.block = ref(self)
        if books.cpu:
            stack.charge_cpu()

        # `Stack.charge` and the push, with no call between them at which Ctrl-C could strike.
        step = books.clock() - stack.since
        step = step if step >= 0 else 0
        entry.parent = top = stack.top
        top.tally.self_ns += step
        entry.start = stack.since = stack.since + step
        entry.tally = tally
        entry.stack = stack
        stack.top = self.entry = entry
        tally.calls += 1 if not self.resume else 0

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self.again and exit_again(self, kind):
            return
        entry = self.entry
        if entry is None or (stack := entry.stack) is None:
            self.busy = False
            return
        if stack.books.closed:
            stack.rebase()
        if stack.books.cpu:
            stack.charge_cpu()

        step = stack.books.clock() - stack.since
        step = step if step >= 0 else 0
        top = stack.top
        top.tally.self_ns += step
        entry.end = stack.since = stack.since + step
        if top is entry:
            stack.top = entry.parent  # type: ignore[assignment]
        else:
            stack.unlink(entry)
        entry.stack = entry.parent = entry.block = self.entry = None
        self.busy = False

        entry.track = stack.track
        tally = entry.tally
        tally.stays += 1
        if not self.resume:
            if kind is not None and kind is not GeneratorExit:
                tally.errors += 1
            tally.spans.add(entry.end - entry.start)
        tally.timeline.append(entry)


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
