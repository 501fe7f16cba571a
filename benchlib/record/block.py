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

    resume = False
    """Whether this is one of several stays that make up a call, which the caller then counts."""
    entry: Entry | None = None
    busy = False
    again: list[tuple[object, Block]] | None = None
    """Further blocks, for as long as this one is entered more than once."""

    def __init__(self, spelling: str, place: Place | None, /) -> None:
        self.spelling = spelling
        self.place = place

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
        step *= step > 0
        entry.parent = top = stack.top
        top.tally.self_ns += step
        entry.start = stack.since = stack.since + step
        entry.tally = tally
        entry.stack = stack
        stack.top = self.entry = entry
        tally.calls += not self.resume

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self.again and exit_again(self, kind):
            return
        entry = self.entry
        stack = None if entry is None else entry.stack
        if entry is None or stack is None:
            self.busy = False
            return
        if stack.books.closed:
            stack.rebase()
        if stack.books.cpu:
            stack.charge_cpu()

        step = stack.books.clock() - stack.since
        step *= step > 0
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
        tally.timeline += (entry,)
        if not self.resume:
            tally.errors += kind is not None and kind is not GeneratorExit
            tally.spans.add(entry.end - entry.start)


@twin
def bill_to(account: AccountLike) -> Block:
    """Bill the time of a `with` block, and the commands enqueued in it, to `account`.

    Paths are absolute, unless they start with "./".
    """
    return Block(account if type(account) is str else spell(account), None)


@slow_path
def enter_again(block: Block) -> None:
    """One `bill_to(...)` object may be shared by threads and tasks, or entered recursively."""
    inner = Block(block.spelling, block.place)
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
