"""Hands this process's run to whoever keeps it: as checkpoints, and whole as the process ends."""

from __future__ import annotations

import atexit
import errno
import mmap
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, Protocol

from benchlib.accounts.current import paused
from benchlib.api import TIMEOUT_S, Benchmark, get_benchmark
from benchlib.integrations.exceptions import describe, watch_threads
from benchlib.intercept import fold_lock, stream
from benchlib.model.process import FailedThread
from benchlib.model.snapshot import Snapshot
from benchlib.recording import wiring
from benchlib.recording.freeze import checkpoint, freeze
from benchlib.runtime import background, lineage, signals, threads
from benchlib.runtime.originals import get_ident, now_ns, thread, time

HURRIED_TIMEOUT_S = 1.0
"""How long a program that was told to stop still waits for its commands."""
RESERVE_BYTES = 64 << 20
"""Of address space, never touched, for a program that ends because it has used up the rest."""


class Keeper(Protocol):
    def next_checkpoint_s(self, last_took_s: float) -> float | None:
        """How long until it wants one. None if it wants none."""

    def keep_totals(self, snapshot: Snapshot) -> None:
        """A checkpoint, or the last totals, in case there is no time for `keep_whole`."""

    def keep_whole(self, snapshot: Snapshot) -> None: ...

    def forked(self) -> None:
        """This process is a new child."""


class Ending:
    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark = benchmark
        self.keepers: list[Keeper] = []
        self._reserve: mmap.mmap | None = None
        self._failed_threads: list[FailedThread] = []
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._lock = thread.RLock()
        self._ending = self._ended = False
        self._signal: int | None = None
        self._failed_threads.clear()

    def add(self, keeper: Keeper) -> None:
        if self._reserve is None:
            self._reserve = mmap.mmap(-1, RESERVE_BYTES)
            atexit.register(self._at_exit)
            if hasattr(os, "register_at_fork"):  # Before a signal can find a child unprepared.
                os.register_at_fork(after_in_child=self._in_child)
            signals.on_termination(self._on_signal)
            watch_threads(self._failed_threads)
            lineage.at_end_of_worker(self._at_exit)
        self.keepers.append(keeper)
        self._start_checkpoints(keeper)

    def _in_child(self) -> None:
        self._start_afresh()
        lineage.at_end_of_worker(self._at_exit)
        for keeper in self.keepers:
            keeper.forked()
            self._start_checkpoints(keeper)

    def _start_checkpoints(self, keeper: Keeper) -> None:
        def wanted() -> bool:
            return not self._ended and keeper.next_checkpoint_s(0) is not None

        name = f"checkpoints {id(keeper)}"
        background.keep_running(name, partial(self._make_checkpoints, keeper), wanted)

    def _make_checkpoints(self, keeper: Keeper) -> Iterator[Callable[[], object]]:
        took_s = 0.0, 0.0  # The last two, since the first of all pays for loading code.
        while not self._ended and (pause_s := keeper.next_checkpoint_s(min(took_s))) is not None:
            yield partial(time.sleep, pause_s)
            began_s = time.thread_time()
            # The program may be short of memory or of files for a while.
            with self._lock, background.no_collection(), suppress(MemoryError, OSError):
                if not (self._ended or self.benchmark._blank) and wiring.attached:
                    facts = {"ended": "running", "failed_threads": tuple(self._failed_threads)}
                    keeper.keep_totals(checkpoint(self.benchmark._stacks)._with(**facts))
            took_s = took_s[1], time.thread_time() - began_s

    def _at_exit(self) -> None:
        # The prompt and pytest set it for errors that end nothing.
        is_stale = hasattr(sys, "ps1") or ("pytest" in sys.modules and not _left_main())
        error = None if is_stale else getattr(sys, "last_value", None)
        facts = {"ended": "exit"} if error is None else describe(error)
        self._end(facts, hurry=isinstance(error, KeyboardInterrupt))

    def _on_signal(self, number: int) -> None:
        self._signal = number
        fold_lock.patience_ns = 2_000_000_000  # The main thread may have stopped while holding it.
        self._end({"ended": signal.Signals(number).name}, hurry=True)

    def _end(self, facts: dict[str, Any], hurry: bool) -> None:
        with self._lock:
            if self._ending:  # A signal has interrupted this very thread. Let it finish.
                return
            try:
                self._ending = True
                if self.keepers and not (self._ended or self.benchmark._blank):
                    self._ended = True
                    self._make_room()
                    facts["failed_threads"] = tuple(self._failed_threads)
                    own_ns = self._save_and_wait(facts, hurry)
                    snapshot = freeze(self.benchmark._stacks, timeline=True)
                    elapsed_ns = max((snapshot.elapsed_ns or 0) - own_ns, 0)
                    for keeper in self.keepers:
                        keeper.keep_whole(snapshot._with(**facts, elapsed_ns=elapsed_ns))
            finally:
                self._ending = False
                if self._signal is not None:
                    signals.die(self._signal)

    def _make_room(self) -> None:
        """A leak of memory or of descriptors may be what has ended the program."""
        if self._reserve is not None:
            self._reserve.close()
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            if error.errno == errno.EMFILE:
                os.close(0)

    def _save_and_wait(self, facts: dict[str, Any], hurry: bool) -> int:
        """Save before waiting for commands: Open MPI sends SIGKILL 250 ms after SIGTERM.

        Returns the time for which that held up the main thread, which is not the program's.
        """
        holds_up = wiring.attached and get_ident() == threads.main.ident
        with paused() if holds_up else nullcontext():
            began = now_ns()
            with suppress(KeyboardInterrupt):  # The user will not wait.
                for keeper in self.keepers if wiring.attached else ():
                    keeper.keep_totals(checkpoint(self.benchmark._stacks)._with(**facts))
                for _ in range(1 if hurry else round(TIMEOUT_S / HURRIED_TIMEOUT_S)):
                    self.benchmark.flush(HURRIED_TIMEOUT_S)
                    if self._signal is not None or not _commands_in_flight():
                        break
            return now_ns() - began if holds_up else 0


def _commands_in_flight() -> bool:
    return wiring.attached and any(records.site.type for records in stream.collect(pending=True))


def _left_main() -> bool:
    """Whether the latest exception came out of the program's outermost frame."""
    trace = getattr(sys, "last_traceback", None)
    return trace is not None and trace.tb_frame.f_globals.get("__name__") in ("__main__", "runpy")


ending = Ending(get_benchmark())
