"""The running figures of each account, and the tree of them that one recording has."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable
from struct import Struct
from typing import Any
from weakref import WeakValueDictionary

from benchlib.accounts.core import NestingFields, TotalsFields, TreeFields
from benchlib.accounts.histogram import Histogram
from benchlib.accounts.series import Windows, window_for
from benchlib.model import paths
from benchlib.runtime.cells import UNBILLED
from benchlib.runtime.faults import warn_once
from benchlib.runtime.originals import now_ns
from benchlib.runtime.provenance import Frame, caller

MAX_ACCOUNTS = 10_000
MAX_RESOLVED_PATHS = 100_000
MAX_NESTINGS, MAX_ENCLOSING = 50_000, 32

PAUSE = "\0paused"
"""The raw path by which `paused()` enters its block."""

ENDED_BLOCK = Struct("qqq")
"""The account's number, the start and the end. The packed track follows.

The timeline holds bytes, since that many objects would make the garbage collector pause.
"""

Filter = Callable[[str], object]

by_number: WeakValueDictionary[int, AccountTotals] = WeakValueDictionary()
_numbers = itertools.count(1)


class AccountTotals(TotalsFields):
    """An account's running figures.

    Time that must go unbilled goes to a stand-in, which no snapshot reads. That way a stack
    always has totals to charge, and the hot path has no case to tell apart.
    """

    def __init__(
        self, tree: AccountTree, path: str, owner: AccountTotals | None = None, paused: bool = False
    ) -> None:
        self.tree = tree
        self.path = path
        self.owner = owner or self
        """The real totals behind a stand-in. Counts and commands go there."""
        self.paused = paused
        self.number = UNBILLED if paused else next(_numbers)
        """What records call this account."""
        self.timeline: deque[bytes] = deque(maxlen=0) if owner else tree.ended_blocks
        self.spans = Histogram()
        self.windows = Windows()
        """It lacks the spans of the current window, which began at `_window_start_ns`."""
        self._window_start_ns = 0
        self.window_end = 0
        """The first call to end after this moment calls `next_window`."""
        self.source: Frame | None = None
        self.ended = self.nested = 0
        """Blocks of this account that have ended, and blocks that were entered from it."""
        self.calls = self.errors = self.flops = self.nbytes = 0
        self._stand_ins: dict[bool, AccountTotals] = {}
        if not paused:
            by_number[self.number] = self

    def end_call(self, kind: type[BaseException] | None, span: int, now: int) -> None:
        """`kind` is that of the exception by which it left."""
        self.errors += kind is not None and kind is not GeneratorExit
        self.spans.add(span)
        if now >= self.window_end:
            self.next_window(now, span)

    def next_window(self, now: int, span: int) -> None:
        """File the spans of the window that is over. The call that has just ended is not one."""
        elapsed = max(now - self.tree.started, 0)
        width = window_for(elapsed)
        self.window_end = self.tree.started + (elapsed // width + 1) * width
        count, total_ns, *_ = self.spans.read()
        self.windows, self._window_start_ns = self.windows_of(count - 1, total_ns - span), elapsed

    def windows_of(self, count: int, total_ns: int) -> Windows:
        """The windows of the first `count` spans, which add up to `total_ns`."""
        windows = self.windows
        for counted, summed in windows.filled.values():
            count, total_ns = count - counted, max(total_ns - summed, 0)
        return windows.including(self._window_start_ns, count, total_ns) if count > 0 else windows

    def stand_in(self, *, paused: bool) -> AccountTotals:
        """This account, as the current one of a stack whose time it does not get."""
        owner = self.owner
        if paused not in owner._stand_ins:
            owner._stand_ins.setdefault(paused, AccountTotals(self.tree, self.path, owner, paused))
        return owner._stand_ins[paused]


class Nesting(NestingFields):
    """An account as the current one, inside the open blocks of certain others.

    Time is charged here. Summed by `totals` that is self time, and summed by `enclosing` it is
    where an account's blocks spent the rest. Recursion counts once, since each encloses once.
    """

    def __init__(self, totals: AccountTotals, enclosing: tuple[AccountTotals, ...]) -> None:
        self.totals = totals
        self.enclosing = enclosing
        self.ns = self.cpu_ns = 0
        self.resolved_paths: dict[str, Nesting | None] = {}
        """Where each raw path leads from here. None if its block is not billed."""


class AccountTree(TreeFields):
    """`reset()` does not wipe a tree. It closes it and opens a new one, which is one step."""

    def __init__(
        self,
        recording: Any,
        clock: Callable[[], int],
        cpu: bool,
        timeline: int,
        admits: Filter | None,
        on_use: Callable[[], bool],
    ) -> None:
        self.recording = recording
        """Whatever else the run leaves. Nothing here looks inside it."""
        self.real_time = repr(clock) == repr(now_ns)
        self.clock = now_ns if self.real_time else clock
        self.cpu = cpu
        self.closed = False
        self.admits = admits
        self.ended_blocks: deque[bytes] = deque(maxlen=timeline)
        self.root = AccountTotals(self, paths.ROOT)
        self.accounts = {paths.ROOT: self.root}
        self.nestings: dict[tuple[AccountTotals, tuple[AccountTotals, ...]], Nesting] = {}
        self.pooled_blocks = 0
        self.has_tasks = False
        self._on_use = on_use
        """Called before a block is billed. False if none can be."""
        self._resolved = 0
        self.started = self.clock()

    def filter(self, admits: Filter | None) -> None:
        self.admits = admits
        self._resolved = 0
        for nesting in list(self.nestings.values()):
            nesting.resolved_paths.clear()

    def resolve(self, outer: Nesting, raw_path: str, source: Frame | None) -> Nesting | None:
        """What a block leads to from `outer`. The answer is cached there."""
        current = outer.totals
        if not self._on_use() or current.paused:
            return None
        nesting = None
        if raw_path == PAUSE:
            nesting = self.nesting(current.stand_in(paused=True))
        else:
            path = paths.resolve(raw_path, current.path)
            if self.admits is None or self.admits(path):
                totals = self.account(path, source)
                nesting = self.nesting(totals, outer)
                if totals.path != path:
                    self.pooled_blocks += 1
                    return nesting
                totals.source = totals.source or source or caller()
        if self._resolved < MAX_RESOLVED_PATHS:
            self._resolved += 1
            outer.resolved_paths[raw_path] = nesting
        return nesting

    def nesting(self, totals: AccountTotals, outer: Nesting | None = None) -> Nesting:
        enclosing = outer.enclosing if outer else ()
        if outer and (last := outer.totals).owner is last and last.path and last not in enclosing:
            enclosing = (*enclosing, last)[:MAX_ENCLOSING]
        return self.nesting_within(totals, enclosing)

    def nesting_within(
        self, totals: AccountTotals, enclosing: tuple[AccountTotals, ...]
    ) -> Nesting:
        key = totals, enclosing
        if key not in self.nestings and len(self.nestings) >= MAX_NESTINGS:
            warn_once("nestings", f"open_ns leaves out nestings past {MAX_NESTINGS:,}")
            key = totals, ()
        return self.nestings.get(key) or self.nestings.setdefault(key, Nesting(*key))

    def account(self, path: str, source: Frame | None = None) -> AccountTotals:
        if path not in self.accounts and len(self.accounts) > MAX_ACCOUNTS:
            warn_once("accounts", f"accounts past {MAX_ACCOUNTS:,} are billed to {paths.OTHER}")
            path, source = paths.OTHER, None
        if path not in self.accounts:
            totals = AccountTotals(self, path)
            totals.source = source
            self.accounts.setdefault(path, totals)
        return self.accounts[path]

    def counterpart(self, old: AccountTotals) -> AccountTotals:
        """What an account of an earlier tree is in this one."""
        if old.tree is self:
            return old
        totals = self.account(old.path, old.owner.source)
        return totals if old.owner is old else totals.stand_in(paused=old.paused)
