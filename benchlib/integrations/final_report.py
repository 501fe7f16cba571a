"""The table on stderr and the saved run, made once as the process ends, and its checkpoints."""

from __future__ import annotations

import atexit
import json
import math
import os
import shlex
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, Protocol

import attrs

from benchlib.accounts.current import paused
from benchlib.analysis.family import ready_to_merge
from benchlib.api import TIMEOUT_S, Benchmark, get_benchmark
from benchlib.capture import fold_lock, stream
from benchlib.integrations import endings
from benchlib.integrations.outputs import Output
from benchlib.model.errors import BenchlibError
from benchlib.model.run import Run
from benchlib.model.snapshot import Snapshot
from benchlib.recording import wiring
from benchlib.recording.freeze import checkpoint, freeze, with_workers
from benchlib.render.table import show
from benchlib.runtime import background, descriptors, lineage, ranks, signals, threads
from benchlib.runtime.faults import absorb, tell
from benchlib.runtime.originals import get_ident, now_ns, thread, time
from benchlib.runtime.provenance import USER, origin

HURRIED_TIMEOUT_S = 1.0
"""How long a program that was told to stop still waits for its commands."""
PRELUDE_NS = 500_000_000
"""A program that calls `exec` sooner than this, with nothing billed, was only setting things up."""

_OWNER = "BENCHLIB_OUTPUT_OWNER"
"""Tells the children that inherit an output's name that a process above them writes to it."""


class Relatives(Protocol):
    """The processes of one `benchlib run`, which have one report."""

    is_helper: bool
    """Whether this process only serves `multiprocessing`."""

    def follow(self, environment: Mapping[Any, Any]) -> Mapping[Any, Any]: ...

    def before_snapshot(self, benchmark: Benchmark) -> None: ...

    def hand_in(self, snapshot: Snapshot) -> None: ...

    def gather(self, snapshot: Snapshot) -> Snapshot: ...

    def leave(self) -> None: ...

    def disband(self) -> None: ...


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < (value := float(text)) < math.inf:
            return value
    raise BenchlibError(f"an interval is a number of seconds above 0, not {text!r}")


def new_run(command: Iterable[str], *, child: bool = False) -> Run:
    return Run(os.urandom(8).hex(), shlex.join(map(str, command)), ranks.job(), ranks.place(child))


class FinalReport:
    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark = benchmark
        self.table: dict[str, Any] | None = None
        """The options of the table, if one is wanted."""
        self.outputs: list[Output] = []
        self.every_s: float | None = None
        self.family: Relatives | None = None
        self.run: Run | None = None
        self.is_child = False
        self.ended: str | None = None
        """How the program ended, where `benchlib run` has seen that."""
        self._armed = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._lock = thread.RLock()
        self._making = self._made = False
        self._signal: int | None = None
        self._error: dict[str, Any] = {}

    def save_to(self, templates: list[str], inputs: Iterable[str] = ()) -> None:
        self.outputs = [Output(template, os.getcwd()) for template in templates]
        with suppress(ValueError, TypeError):
            pid, owned, run = json.loads(os.environ.get(_OWNER, ""))
            if owned == templates:
                self.run, self.is_child = Run(*run), pid != os.getpid()
        for output in self.outputs:
            if output.is_file or not self.is_child:
                output.check(inputs)

    def save_every(self, interval_s: float) -> None:
        if not any(output.takes_checkpoints for output in self.outputs):
            raise BenchlibError(
                "checkpoints need an output file that holds totals, such as run.json"
            )
        self.every_s = interval_s

    def arm(self) -> None:
        if not self._armed:
            self._armed = True
            descriptors.remember_stderr(keep_open=not self.is_child)
            atexit.register(self._at_exit)
            if hasattr(os, "register_at_fork"):  # Before a signal can find a child in the lead.
                os.register_at_fork(after_in_child=self._in_child)
            signals.on_termination(self._on_signal)
            endings.before_os_exit(self._at_os_exit)
            endings.round_exec(self._at_exec, lambda e: self.family.follow(e) if self.family else e)
            wiring.on_attach.append(self._claim_outputs)
        background.keep_running("checkpoints", self._save_checkpoints, self._wants_checkpoints)

    def _claim_outputs(self) -> None:
        run = self._identify()
        if self.outputs and not self.is_child:
            templates = [output.template for output in self.outputs]
            os.environ[_OWNER] = json.dumps([os.getpid(), templates, attrs.astuple(run)])
            for output in self.outputs:
                output.claim()

    def _identify(self) -> Run:
        """A child of `multiprocessing` may have imported benchlib by itself."""
        self.is_child |= lineage.started_by() is not None
        self.run = self.run or new_run(getattr(sys, "argv", ()), child=self.is_child)
        return self.run

    def _in_child(self) -> None:
        self.is_child, self.ended = True, None
        self._start_afresh()
        self.arm()

    # ---- The ways in which a process ends

    def _at_exit(self) -> None:
        kind = None if hasattr(sys, "ps1") else getattr(sys, "last_type", None)
        if self.ended is None and "pytest" not in sys.modules:  # It sets that for any failure.
            self.ended = kind and kind.__name__
        if kind and kind.__name__ == self.ended:
            self._error = endings.describe(sys.last_value)  # type: ignore[arg-type]
        interrupted = kind is KeyboardInterrupt
        saved = self.is_child or not self.outputs  # Python only prints an exit handler's error.
        try:
            saved = self.make(self.ended or "exit", hurry=interrupted)
        finally:
            if not saved:
                endings.fail_at_exit(status_may_be_0=self.ended in (None, "exit"))
        # Python dies of SIGINT after an unhandled Ctrl-C, going by a flag that running any string
        # of code resets, as attrs does on import. Raising it from such a string sets it again.
        if interrupted:
            with suppress(KeyboardInterrupt):
                exec("raise KeyboardInterrupt")

    def _at_os_exit(self, status: int) -> int:
        saved = self.make(f"exit status {status}" if status else "exit", hurry=True)
        return status if status or saved else endings.NOT_SAVED

    @contextmanager
    def _at_exec(self, python_follows: bool) -> Iterator[None]:
        made = self._made
        try:
            self.make("exec", hurry=True, last=not python_follows)
        except Exception as error:
            absorb(error)
        try:
            yield
        finally:  # It has failed, so the program goes on.
            self._made = made
            self.arm()

    def _on_signal(self, number: int) -> None:
        self._signal = number
        fold_lock.patience_ns = 2_000_000_000  # The main thread may have stopped while holding it.
        self.make(signal.Signals(number).name, hurry=True)

    # ---- The report

    def make(self, ended: str, *, hurry: bool = False, last: bool = True) -> bool:
        """False if the program's own run could not be saved. Unless `last`, its process goes on."""
        with self._lock:
            if self._making:  # A signal has interrupted this very thread. Let it finish.
                return True
            try:
                self._making = True
                wanted = self.table is not None or self.outputs or self.family
                if self._made or not wanted or self.benchmark._blank:
                    return True
                self._made = True
                suffix = "" if last else f"-exec{self.benchmark._recording.id[:6]}"
                own_ns = self._save_and_wait(ended, hurry, suffix)
                return self._report(self._snapshot(ended, own_ns), suffix) or self.is_child
            finally:
                self._making = False
                if self.family and last and not self.is_child:
                    self.family.disband()
                if self._signal is not None:
                    signals.die(self._signal)

    def _save_and_wait(self, ended: str, hurry: bool, suffix: str) -> int:
        """Save before waiting for commands: Open MPI sends SIGKILL 250 ms after SIGTERM.

        Returns the time for which that held up the main thread, which is not the program's.
        """
        is_slow = wiring.attached and (self._signal is not None or _commands_in_flight())
        holds_up = is_slow and get_ident() == threads.main.ident
        has_files = bool(self.outputs) or self.is_child
        step_s = HURRIED_TIMEOUT_S if has_files or self._signal is None else HURRIED_TIMEOUT_S / 10
        with paused() if holds_up else nullcontext():
            began = now_ns()
            with suppress(KeyboardInterrupt):  # The user will not wait.
                if is_slow and has_files:
                    self._save_totals(ended, suffix)
                for _ in range(1 if hurry else round(TIMEOUT_S / step_s)):
                    self.benchmark.flush(step_s)
                    if self._signal is not None or not _commands_in_flight():
                        break
            return now_ns() - began if holds_up else 0

    def _snapshot(self, ended: str, own_ns: int) -> Snapshot:
        if self.family:
            self.family.before_snapshot(self.benchmark)
        snapshot = freeze(self.benchmark._stacks, timeline=True)
        elapsed_ns = max((snapshot.elapsed_ns or 0) - own_ns, 0)
        snapshot = self._with(snapshot, ended=ended, elapsed_ns=elapsed_ns)
        if self.outputs or self.family:
            try:
                snapshot = ready_to_merge(snapshot)
            except Exception as error:  # The figures are worth saving without it.
                tell(f"the run is saved without advice, after {type(error).__name__}: {error}")
        return with_workers(snapshot, self.benchmark._recording)

    def _with(self, snapshot: Snapshot, **facts: Any) -> Snapshot:
        own, run = self.benchmark._recording.id, self._identify()
        changed = (
            attrs.evolve(process, run=run, **self._error, **facts) if process.id == own else process
            for process in snapshot.processes
        )
        return attrs.evolve(snapshot, processes=tuple(changed))

    def _report(self, snapshot: Snapshot, suffix: str) -> bool:
        news, failures = self._has_news(snapshot, suffix), list[str]()
        if news:
            snapshot, failures = self._save(snapshot, self.outputs, suffix)
        if self.family and (self.is_child or suffix) and wiring.attached:
            self.family.leave()
        table = None if self.family and self.is_child else self.table
        if table == {} and self.benchmark._recording.was_printed(snapshot):
            table = None
        if news and (table is not None or (failures and self.table is None)):
            with suppress(OSError, ValueError), descriptors.stderr() as stderr:
                stderr.write("\n")  # The program may have left a line unfinished.
                if self.is_child:
                    stderr.write(f"benchlib: child process {os.getpid()}\n")
                show(snapshot, stderr, **table or {})
        for failure in failures:
            tell(failure)
        return not failures

    def _has_news(self, snapshot: Snapshot, suffix: str) -> bool:
        """A child that has run none of the user's code is a library's helper."""
        if not (self.is_child or suffix):
            return True
        if self.family and self.family.is_helper:
            return False
        if len(snapshot) > 1 or snapshot.coverage.total:
            return True
        if snapshot.processes[0].ended == "exec":
            return (snapshot.elapsed_ns or 0) > PRELUDE_NS
        files = {line.file for line in snapshot.lines if line.line and line.file[:1] != "<"}
        return USER in map(origin, files)

    def _save(
        self, own: Snapshot, outputs: list[Output], suffix: str
    ) -> tuple[Snapshot, list[str]]:
        """Returns the run with those of the children, and what went wrong."""

        def save(snapshot: Snapshot, holds_family: bool) -> list[str]:
            due = (output for output in outputs if output.holds_family == holds_family)
            return list(filter(None, (o.save(snapshot, self.is_child, suffix) for o in due)))

        leads = not (self.is_child or suffix)
        # A process that only reads runs must not overwrite one.
        outputs = [output for output in outputs if wiring.attached and (leads or output.is_file)]
        failures, whole = save(own, holds_family=False), own
        if self.family and leads:
            whole = self.family.gather(own)
        elif self.family:
            self.family.hand_in(own)
        return whole, failures + save(whole, holds_family=True)

    # ---- Checkpoints

    def _save_totals(self, ended: str, suffix: str = "") -> list[str]:
        snapshot = self._with(checkpoint(self.benchmark._stacks), ended=ended)
        outputs = [output for output in self.outputs if output.takes_checkpoints]
        return self._save(snapshot, outputs, suffix)[1] if self._has_news(snapshot, suffix) else []

    def _wants_checkpoints(self) -> bool:
        return bool(self.every_s and self.outputs and not self._made)

    def _save_checkpoints(self) -> None:
        told: set[str] = set()
        while self._wants_checkpoints():
            time.sleep(self.every_s or 0)
            with self._lock, background.no_collection():
                if not (self._made or self.benchmark._blank) and wiring.attached:
                    for failure in {*self._save_totals("running")} - told:
                        told.add(failure)
                        tell(failure)


def _commands_in_flight() -> bool:
    return wiring.attached and any(records.site.type for records in stream.collect(pending=True))


final_report = FinalReport(get_benchmark())
