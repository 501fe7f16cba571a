"""The books of one recording: a tally for each account, and whatever else the run leaves."""

from __future__ import annotations

import os
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from benchlib.model import paths
from benchlib.opencl.attach import attach
from benchlib.record.compiled import BooksFields, TallyFields
from benchlib.record.faults import warn_once
from benchlib.record.meter import Meter
from benchlib.record.provenance import Place, caller, place_of

if TYPE_CHECKING:
    from benchlib.model.snapshot import Snapshot
    from benchlib.record.commands import DeviceBooks
    from benchlib.record.stack import Entry

MAX_ACCOUNTS = 10_000
MAX_CACHED_MOVES = 100_000

PAUSE = "\0paused"
"""The spelling by which `paused()` enters its block."""

Filter = Callable[[str], object]


class Options(NamedTuple):
    clock: Callable[[], int] = time.perf_counter_ns
    cpu: bool = False
    memory: bool = False
    timeline: int = 100_000


class Tally(TallyFields):
    """An account's running figures.

    Time that must go unbilled goes to a stand-in, which no snapshot reads. That way a stack
    always has a tally to charge, and the hot path has no case to tell apart.
    """

    def __init__(self, books: Books, path: str, owner: Tally | None = None) -> None:
        self.books = books
        self.path = path
        self.owner = owner or self
        """The real tally behind a stand-in. Counts and commands go there."""
        self.paused = False
        self.moves: dict[str, Tally | None] = {}
        """Where each spelling leads from here. None if its block is not billed."""
        self.timeline: deque[Entry] = deque(maxlen=0) if owner else books.blocks
        self.spans = Meter()
        self.place: Place | None = None
        self.stays = self.nested = 0
        """Blocks of this account that have ended, and blocks that were entered from it."""
        self.calls = self.errors = self.self_ns = self.cpu_ns = 0
        self.waits = self.wait_ns = self.builds = self.build_ns = 0
        self.flops = self.nbytes = self.allocated_bytes = self.interrupted = 0
        self._stand_ins: dict[bool, Tally] = {}

    def stand_in(self, *, paused: bool) -> Tally:
        """This account, as the current one of a stack whose time it does not get."""
        owner = self.owner
        if paused not in owner._stand_ins:
            tally = Tally(self.books, self.path, owner)
            tally.paused = paused
            if not paused:
                tally.moves = owner.moves
            owner._stand_ins.setdefault(paused, tally)
        return owner._stand_ins[paused]


class Books(BooksFields):
    """`reset()` does not wipe these. It closes them and opens new ones, which is one step."""

    live_bytes = 0
    """Device memory now allocated in the process, as far as it was seen."""

    def __init__(self, options: Options, admits: Filter | None) -> None:
        self.id = os.urandom(16).hex()
        self.options = options
        self.clock = options.clock
        self.cpu = options.cpu
        self.closed = False
        self.admits = admits
        self.blocks: deque[Entry] = deque(maxlen=options.timeline)
        self.root = Tally(self, paths.ROOT)
        self.tallies = {paths.ROOT: self.root}
        self.left_out: Counter[str] = Counter()
        self.devices: DeviceBooks | None = None
        """Opened by the first thing that the program does with OpenCL."""
        self.workers: dict[str, Snapshot] = {}
        """The latest snapshot of each worker process, by the id of its recording."""
        self.peak_bytes = Books.live_bytes
        self._cached_moves = 0
        self.date = time.time()
        self.started = self.clock()

    def filter(self, admits: Filter | None) -> None:
        self.admits = admits
        self._cached_moves = 0
        for tally in list(self.tallies.values()):
            tally.moves.clear()

    def drop_timeline(self) -> None:
        """Free the bulk of closed books now: they are full of cycles, so the rest goes late."""
        self.blocks.clear()
        if self.devices is not None:
            self.devices.timeline.clear()
            self.devices.untimed.clear()
            self.devices.waits.clear()

    def move(self, current: Tally, spelling: str, place: Place | None) -> Tally | None:
        """The tally that a block leads to from `current`. The hot path asks once for each pair."""
        attach(memory=self.options.memory)
        if current.paused:
            return None
        tally = None
        if spelling == PAUSE:
            tally = current.stand_in(paused=True)
        else:
            path = paths.resolve(spelling, current.path)
            if self.admits is None or self.admits(path):
                tally = self.tally(path, place)
                if tally.path != path:
                    self.left_out["blocks"] += 1
                    return tally
                tally.place = tally.place or place or place_of(caller())
        if self._cached_moves < MAX_CACHED_MOVES:
            self._cached_moves += 1
            current.moves[spelling] = tally
        return tally

    def tally(self, path: str, place: Place | None = None) -> Tally:
        if path not in self.tallies and len(self.tallies) > MAX_ACCOUNTS:
            warn_once("accounts", f"accounts past {MAX_ACCOUNTS:,} are billed to {paths.OTHER}")
            path, place = paths.OTHER, None
        if path not in self.tallies:
            tally = Tally(self, path)
            tally.place = place
            self.tallies.setdefault(path, tally)
        return self.tallies[path]

    def counterpart(self, old: Tally) -> Tally:
        """What a tally of earlier books is in these."""
        if old.books is self:
            return old
        tally = self.tally(old.path, old.owner.place)
        return tally if old.owner is old else tally.stand_in(paused=old.paused)
