"""Limits on what a block of code asks of OpenCL. Counts hold steady where times do not."""

from __future__ import annotations

import linecache
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from numbers import Integral
from threading import get_ident
from types import TracebackType
from typing import TYPE_CHECKING

from benchlib.model.errors import BenchlibError
from benchlib.opencl.attach import attach, on_pyopencl
from benchlib.record.provenance import caller
from benchlib.render.text import visible
from benchlib.render.units import count

if TYPE_CHECKING:
    from benchlib.opencl.tap import Expense

MAX_LISTED = 20

_NOUNS = {
    "launches": "launch",
    "transfers": "transfer",
    "nbytes": "byte",
    "builds": "build",
    "waits": "wait",
}

_Line = tuple[str, str, int]
"""The name of a command, and the file and line that enqueued it."""

_watchers: list[Callable[[Expense], None]] = []
_tap_wanted = _tap_installed = False


class BudgetExceeded(AssertionError):
    """A block did more than its budget allows. The message lists the lines that did it."""


class budget:
    """A `with` block that raises `BudgetExceeded` as it ends, if it did more than is allowed.

    `nbytes` limits the bytes of the transfers. `waits` are calls of `finish` and `wait`, and
    blocking transfers and maps. All threads count, also while benchlib is paused or off.
    """

    def __init__(
        self,
        *,
        launches: int | None = None,
        transfers: int | None = None,
        nbytes: int | None = None,
        builds: int | None = None,
        waits: int | None = None,
    ) -> None:
        given = zip(_NOUNS, (launches, transfers, nbytes, builds, waits), strict=True)
        self._limits = {name: _checked(name, limit) for name, limit in given if limit is not None}
        if not self._limits:
            raise TypeError(f"a budget needs a limit on at least one of {', '.join(_NOUNS)}")
        self._spent: dict[int, Counter[tuple[str, _Line]]] = {}
        """Each thread has a counter of its own, so none needs a lock."""

    def __enter__(self) -> None:
        global _tap_wanted
        if self._spend in _watchers:
            raise RuntimeError("this budget is already open: make another one to nest them")
        if not _tap_wanted:
            _tap_wanted = True
            attach()
            on_pyopencl(_install_tap)
        self._spent = {}
        _watchers.append(self._spend)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        __tracebackhide__ = True  # pytest then ends the traceback at the user's `with`.
        _watchers.remove(self._spend)
        if error is not None:
            return
        if sys.modules.get("pyopencl") and not _tap_installed:
            raise BenchlibError(
                "the budget cannot be checked: benchlib cannot observe this pyopencl"
            )
        if complaint := "\n".join(map(visible, self._breaches())):
            raise BudgetExceeded(complaint)

    def _spend(self, expense: Expense) -> None:
        towards, name, nbytes = expense
        frame = caller()
        line = (name, frame.f_code.co_filename, frame.f_lineno) if frame else (name, "?", 0)
        spent = self._spent.setdefault(get_ident(), Counter())
        spent[towards, line] += 1
        if nbytes is None:
            spent["unsized", line] += 1
        elif nbytes:
            spent["nbytes", line] += nbytes

    def _lines(self, towards: str) -> Counter[_Line]:
        lines: Counter[_Line] = Counter()
        for spent in list(self._spent.values()):
            lines.update({line: n for (key, line), n in list(spent.items()) if key == towards})
        return lines

    def _breaches(self) -> Iterator[str]:
        for towards, limit in self._limits.items():
            lines = self._lines(towards)
            if lines.total() > limit:
                yield f"{count(lines.total(), _NOUNS[towards])}, over the budget of {limit:,}:"
                yield from _listing(lines)
        if "nbytes" in self._limits and (lines := self._lines("unsized")):
            yield f"{count(lines.total(), 'transfer')} of unknown size, under a budget of bytes:"
            yield from _listing(lines)


def _checked(name: str, limit: object) -> int:
    if not isinstance(limit, Integral) or isinstance(limit, bool):
        raise TypeError(f"{name} is a whole number, not {limit!r}")
    if int(limit) < 0:
        raise ValueError(f"{name} cannot be negative: {limit!r}")
    return int(limit)


def _install_tap() -> None:
    global _tap_installed
    from benchlib.opencl import tap

    tap.install(_watchers)
    _tap_installed = True


def _listing(lines: Counter[_Line]) -> Iterator[str]:
    largest = lines.most_common(MAX_LISTED)
    digits = len(f"{largest[0][1]:,}")
    for (name, file, line), amount in largest:
        yield f"  {amount:{digits},}  {name} at {file}:{line}"
        if code := linecache.getline(file, line).strip():
            yield f"  {'':{digits}}    {code}"
    if len(lines) > MAX_LISTED:
        yield f"  and {count(len(lines) - MAX_LISTED, 'more line')}"
