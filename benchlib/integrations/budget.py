"""Limits on what a block of code asks of OpenCL. Counts hold steady where times do not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from numbers import Integral
from types import TracebackType

from benchlib.accounts.calls import call_site
from benchlib.intercept import fold_lock, stream
from benchlib.intercept.attach import is_blind
from benchlib.intercept.records import UNKNOWN_SIZE, Batch, Records
from benchlib.model.errors import BenchlibError
from benchlib.model.units import count
from benchlib.recording import wiring
from benchlib.render.text import visible
from benchlib.runtime import texts
from benchlib.runtime.originals import now_ns, time

MAX_LISTED = 20

_NOUNS = {
    "launches": "launch",
    "transfers": "transfer",
    "nbytes": "byte",
    "builds": "build",
    "waits": "wait",
    "allocations": "allocation",
}

_Line = tuple[str, str, int]
"""The name of a command, and the file and line that enqueued it."""

_COUNTS_TOWARDS = {"kernel": "launches", "transfer": "transfers", "build": "builds"}


class BudgetExceeded(AssertionError):
    """A block did more than its budget allows. The message lists the lines that did it."""


class budget:
    """A `with` block that raises `BudgetExceeded` as it ends, if it did more than is allowed.

    `nbytes` limits the bytes of the transfers. `waits` are those that a snapshot counts.
    `allocations` are of buffers, images and SVM. All threads count, also while benchlib is paused
    or off.
    """

    def __init__(
        self,
        *,
        launches: int | None = None,
        transfers: int | None = None,
        nbytes: int | None = None,
        builds: int | None = None,
        waits: int | None = None,
        allocations: int | None = None,
    ) -> None:
        given = zip(_NOUNS, (launches, transfers, nbytes, builds, waits, allocations), strict=True)
        self._limits = {name: _checked(name, limit) for name, limit in given if limit is not None}
        if not self._limits:
            raise TypeError(f"a budget needs a limit on at least one of {', '.join(_NOUNS)}")
        self._spent: dict[str, Counter[_Line]] = {}
        self._opened_ns = 0
        self._closed_ns: float = 0

    def __enter__(self) -> None:
        if self._read in stream.readers:
            raise RuntimeError("this budget is already open: make another one to nest them")
        wiring.attach()
        self._spent = {towards: Counter() for towards in (*_NOUNS, "unsized")}
        self._opened_ns, self._closed_ns = now_ns(), float("inf")
        stream.readers.append(self._read)
        stream.want("everything", 1)
        stream.want("memory", "allocations" in self._limits)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        __tracebackhide__ = True  # pytest then ends the traceback at the user's `with`.
        self._closed_ns = now_ns()
        stream.want("everything", -1)
        stream.want("memory", -("allocations" in self._limits))
        fold_lock.run_locked(self._close)
        stream.deliver()
        if error is not None:
            return
        if not wiring.attached or is_blind():
            raise BenchlibError("the budget cannot be checked: benchlib cannot observe OpenCL here")
        if complaint := "\n".join(map(visible, self._breaches())):
            raise BudgetExceeded(complaint)

    def _read(self, batch: Batch) -> None:
        self._spend(batch.finished)

    def _close(self) -> None:
        try:
            self._spend(stream.take_and_read(pending=True))
        finally:
            stream.readers.remove(self._read)

    def _spend(self, groups: Iterable[Records]) -> None:
        for records in groups:
            site = records.site
            sizes = [r.nbytes for r in records if self._opened_ns <= r.called <= self._closed_ns]
            if not sizes or site.adopted or (site.kind, site.name) == ("wait", "flush"):
                continue
            source = call_site(site.caller.frames).source
            name = site.name or site.kind
            line = (name, source.file, source.line) if source else (name, "?", 0)
            if site.kind == "allocation":
                self._spent["allocations"][line] += sum(size > 0 for size in sizes)
            if site.kind in _COUNTS_TOWARDS:
                self._spent[_COUNTS_TOWARDS[site.kind]][line] += len(sizes)
            if site.blocking:
                self._spent["waits"][line] += len(sizes)
            if site.kind == "transfer":
                self._spent["unsized"][line] += (unsized := sizes.count(UNKNOWN_SIZE))
                self._spent["nbytes"][line] += sum(sizes) + unsized

    def _breaches(self) -> Iterator[str]:
        for towards, limit in self._limits.items():
            lines = +self._spent[towards]
            if lines.total() > limit:
                yield f"{count(lines.total(), _NOUNS[towards])}, over the budget of {limit:,}:"
                yield from _listing(lines)
        if "nbytes" in self._limits and (lines := +self._spent["unsized"]):
            yield f"{count(lines.total(), 'transfer')} of unknown size, under a budget of bytes:"
            yield from _listing(lines)


def _checked(name: str, limit: object) -> int:
    if not isinstance(limit, Integral) or isinstance(limit, bool):
        raise TypeError(f"{name} is a whole number, not {limit!r}")
    if int(limit) < 0:
        raise ValueError(f"{name} cannot be negative: {limit!r}")
    return int(limit)


def _listing(lines: Counter[_Line]) -> Iterator[str]:
    largest = lines.most_common(MAX_LISTED)
    digits = len(f"{largest[0][1]:,}")
    for (name, file, line), amount in largest:
        yield f"  {amount:{digits},}  {name} at {file}:{line}"
        if code := texts.line_at(file, line, time.time()).strip():
            yield f"  {'':{digits}}    {code}"
    if len(lines) > MAX_LISTED:
        yield f"  and {count(len(lines) - MAX_LISTED, 'more line')}"
