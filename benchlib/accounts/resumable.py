"""Bills a generator: many resumes that count as one call."""

from __future__ import annotations

import functools
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any

from benchlib.accounts.block import BillTo, block_at
from benchlib.accounts.stack import Entry, carry_over
from benchlib.accounts.stacks import Stacks
from benchlib.accounts.totals import AccountTotals
from benchlib.runtime.provenance import Frame


class Resumes:
    """One run of a generator. Each resume is `with call.block(), call:`.

    Blocks that the generator holds open across a `yield` leave the stack with it and come back
    with it, so the consumer's time is never billed to them.
    """

    def __init__(self, raw_path: str, source: Frame | None) -> None:
        self._raw_path = raw_path
        self._source = source
        self._entry: Entry | None = None
        self._totals: AccountTotals | None = None
        self._stacks: Stacks | None = None
        self._spent_ns = self._ended = 0
        self._shelved: list[Entry] = []

    def block(self) -> BillTo:
        self._settle()
        block = block_at(self._raw_path, self._source)
        block.resume = True
        self._block: BillTo | None = block
        return block

    def __enter__(self) -> None:
        entry = self._block.entry if self._block else None
        self._block = None
        if entry is None or (stack := entry.stack) is None:
            return
        self._entry = entry
        if entry.totals is not self._totals:
            # A relative path keeps the meaning that it had at the first resume.
            self._raw_path, self._totals, self._spent_ns = entry.totals.path, entry.totals, 0
            entry.totals.calls += 1
        shelved, self._shelved = self._shelved, []
        if shelved and stack.stacks is self._stacks:
            stack.charge()
            for inner in reversed(shelved):
                if inner.stack is not None:
                    carry_over(inner, stack.tree)
                    inner.stack, inner.parent, stack.top = stack, stack.top, inner
            stack.renest()
            stack.announce()

    def __exit__(self, *exception: object) -> None:
        entry = self._entry
        stack = entry.stack if entry else None
        if entry is None or stack is None or stack.top is entry:
            return
        if stack.tree.closed:
            stack.rebase()
        entries = stack.entries()
        if entry in entries:
            stack.charge()
            self._shelved, self._stacks = entries[: entries.index(entry)], stack.stacks
            stack.top = entry
            stack.announce()

    def finish(self, error: BaseException | None) -> None:
        self._settle()
        if self._totals is not None:
            kind = None if error is None else type(error)
            self._totals.end_call(kind, self._spent_ns, self._ended)

    def _settle(self) -> None:
        entry, self._entry = self._entry, None
        if entry is None or entry.stack is not None:
            return
        if entry.totals is not self._totals:  # A reset came in between, and counted the call anew.
            self._totals, self._spent_ns = entry.totals, 0
        self._ended = max(getattr(entry, "end", 0), entry.start)
        self._spent_ns += self._ended - entry.start


Begin = Callable[..., tuple[Any, Resumes]]
"""Makes the generator of a call's arguments."""


def billed_generator(begin: Begin) -> Callable[..., Generator[Any, Any, Any]]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner, call = begin(*args, **kwargs)
        del args, kwargs
        # Values pass through a list, so that no local keeps a yielded array alive.
        advance: Callable[[Any], Any] = inner.send
        box: list[Any] = [None]
        try:
            while True:
                with call.block(), call:
                    box.append(advance(box.pop()))
                try:
                    box.append((yield box.pop()))
                    advance = inner.send
                except BaseException as thrown:  # GeneratorExit too: that is what `close` throws.
                    box.append(thrown)
                    advance = inner.throw
        except StopIteration as stop:
            call.finish(None)
            return stop.value
        except BaseException as error:
            call.finish(error)
            raise

    return wrapper


def billed_async_generator(begin: Begin) -> Callable[..., AsyncGenerator[Any, Any]]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner, call = begin(*args, **kwargs)
        del args, kwargs
        advance: Callable[[Any], Any] = functools.partial(_start, inner)
        box: list[Any] = [None]
        try:
            while True:
                with call.block(), call:
                    box.append(await advance(box.pop()))
                try:
                    box.append((yield box.pop()))
                    advance = inner.asend
                except BaseException as thrown:
                    box.append(thrown)
                    advance = inner.athrow
        except StopAsyncIteration:
            call.finish(None)
        except BaseException as error:
            call.finish(error)
            raise

    return wrapper


async def finish_coroutine(inner: Coroutine[Any, Any, Any], call: Resumes) -> Any:
    try:
        with call.block(), call:
            result = await inner
    except BaseException as error:
        call.finish(error)
        raise
    call.finish(None)
    return result


def _start(inner: AsyncGenerator[Any, Any], value: None) -> Any:
    """Hide `inner` from the event loop, which would close it and its wrapper at the same time."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(value)
    finally:
        sys.set_asyncgen_hooks(*hooks)
