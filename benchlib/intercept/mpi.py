"""The layer's totals of mpi4py's calls. Its C is `native/mpi.c`."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence
from struct import iter_unpack
from typing import NamedTuple

from benchlib.runtime import compiled, threads
from benchlib.runtime.provenance import Frame

_native = compiled.load("benchlib.intercept._layer")


class Calls(NamedTuple):
    """One caller's calls of one function, with any that is going on."""

    account: int
    frames: tuple[Frame, ...]
    on_main_thread: bool
    function: str
    calls: int
    ns: int
    samples: Sequence[int]
    """The durations of a few. Ranks that made equally many calls keep the same ones."""


def totals() -> Iterator[Calls]:
    for account, label, function, calls, ns, samples in _native.mpi_totals() if _native else ():
        from benchlib.intercept.layer import caller_of

        caller = caller_of(account, label) if label else None  # None past the limit on callers.
        frames = caller.frames if caller else ()
        main = caller is None or caller.thread == threads.main.ident
        yield Calls(account, frames, main, function, calls, ns, array("q", samples))


def stays(since_ns: int, until_ns: int) -> list[tuple[int, int]]:
    """When the main thread was in its latest calls, counting from `since_ns`."""
    return sorted(
        (max(start - since_ns, 0), min(end, until_ns) - since_ns)
        for thread, start, end in iter_unpack("Qqq", _native.mpi_stays() if _native else b"")
        if thread == threads.main.ident and end > since_ns and start < until_ns
    )


def forget(is_over: Callable[[int], bool]) -> None:
    """Free the totals of the accounts whose numbers it accepts."""
    for account in filter(is_over, {calls.account for calls in totals()}):
        _native.forget_mpi(account)
