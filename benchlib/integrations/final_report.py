"""The table on stderr and the saved run, made once as the process ends, and its checkpoints."""

from __future__ import annotations

import atexit
import math
import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn, Protocol

import attrs

from benchlib.analysis.critical_path import bounds, graph
from benchlib.api import TIMEOUT_S, Benchmark, get_benchmark
from benchlib.capture import fold_lock
from benchlib.formats import writing
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.recording import wiring
from benchlib.recording.freeze import checkpoint
from benchlib.render.table import show
from benchlib.runtime import background, signals
from benchlib.runtime.faults import tell
from benchlib.runtime.originals import thread, time
from benchlib.runtime.provenance import USER, origin
from benchlib.runtime.ranks import output_path

HURRIED_TIMEOUT_S = 1.0
"""How long a program that was told to stop still waits for its commands."""

_OWNER = "BENCHLIB_OUTPUT_OWNER"
"""Tells the children that inherit an output's name that a process above them writes to it."""


class Relatives(Protocol):
    """The processes of one `benchlib run`, which have one report."""

    is_helper: bool
    """Whether this process only serves `multiprocessing`."""

    def before_snapshot(self, benchmark: Benchmark) -> None: ...

    def hand_in(self, snapshot: Snapshot | None) -> None: ...

    def gather(self, snapshot: Snapshot) -> Snapshot: ...


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < (value := float(text)) < math.inf:
            return value
    raise BenchlibError(f"an interval is a number of seconds above 0, not {text!r}")


class FinalReport:
    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark = benchmark
        self.table: dict[str, Any] | None = None
        """The options of the table, if one is wanted."""
        self.outputs: list[str] = []
        self.page_options: dict[str, Any] = {}
        self.folder = ""
        """Where the program started, since it may move."""
        self.every_s: float | None = None
        self.family: Relatives | None = None
        self.is_child = False
        self.ended: str | None = None
        """How the program ended, where `benchlib run` has seen that."""
        self._armed = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._lock = thread.RLock()
        self._making = self._made = False
        self._signal: int | None = None

    def save_to(self, templates: list[str], inputs: Iterable[str] = ()) -> None:
        """Refuse a path now, rather than after the program has run for a week."""
        for template in templates:
            writing.check_writable(output_path(template), inputs)
            # The program's own modules may hide ones that a format needs.
            import_module(f"benchlib.{_format(template).module}")
        self.outputs, self.folder = templates, os.getcwd()
        pid, _, owned = os.environ.get(_OWNER, "").partition(":")
        self.is_child |= owned == repr(templates) and pid != str(os.getpid())

    def save_every(self, interval_s: float) -> None:
        if not any(map(_takes_checkpoints, self.outputs)):
            raise BenchlibError(
                "checkpoints need an output file that holds totals, such as run.json"
            )
        self.every_s = interval_s

    def arm(self) -> None:
        if not self._armed:
            self._armed = True
            atexit.register(self._at_exit)
            signals.on_termination(self._on_signal)
            os._exit = self._before(os._exit)  # type: ignore[assignment]
            wiring.on_attach.append(self._claim_outputs)
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=self._in_child)
        self._start_checkpoints()

    def _claim_outputs(self) -> None:
        if self.outputs and not self.is_child:
            os.environ[_OWNER] = f"{os.getpid()}:{self.outputs!r}"

    def _recognise_child(self) -> None:
        """One of `multiprocessing` may have imported benchlib by itself."""
        parent = getattr(sys.modules.get("multiprocessing"), "parent_process", lambda: None)()
        self.is_child |= parent is not None

    def _in_child(self) -> None:
        self.is_child, self.ended = True, None
        self._start_afresh()
        self._start_checkpoints()

    # ---- The ways in which a process ends

    def _at_exit(self) -> None:
        kind = None if hasattr(sys, "ps1") else getattr(sys, "last_type", None)
        if self.ended is None and "pytest" not in sys.modules:  # It sets that for any failure.
            self.ended = kind and kind.__name__
        interrupted = kind is KeyboardInterrupt
        if not self.make(self.ended or "exit", hurry=interrupted) and self.ended == "exit":
            sys.stderr = _FailingFlush(sys.stderr)
        # Python dies of SIGINT after an unhandled Ctrl-C, going by a flag that running any string
        # of code resets, as attrs does on import. Raising it from such a string sets it again.
        if interrupted:
            with suppress(KeyboardInterrupt):
                exec("raise KeyboardInterrupt")

    def _before(self, leave: Callable[[int], NoReturn]) -> Callable[[int], NoReturn]:
        """`os._exit` runs no exit handlers. It is how a forked `multiprocessing` child ends."""

        def _exit(status: int) -> NoReturn:
            try:
                self.make(f"exit status {status}" if status else "exit", hurry=True)
            finally:
                leave(status)

        return _exit

    def _on_signal(self, number: int) -> None:
        self._signal = number
        fold_lock.patience_ns = 2_000_000_000  # The main thread may have stopped while holding it.
        self.make(signal.Signals(number).name, hurry=True)

    # ---- The report

    def make(self, ended: str, *, hurry: bool = False) -> bool:
        """False if an output could not be saved."""
        with self._lock:
            if self._making:  # A signal has interrupted this very thread. Let it finish.
                return True
            try:
                self._making = True
                wanted = self.table is not None or self.outputs or self.family
                if self._made or not wanted or self.benchmark._blank:
                    return True
                self._made = True
                return self._report(self._snapshot(ended, hurry))
            finally:
                self._making = False
                if self._signal is not None:
                    signals.die(self._signal)

    def _snapshot(self, ended: str, hurry: bool) -> Snapshot:
        if self.family:
            self.family.before_snapshot(self.benchmark)
        try:
            snapshot = self.benchmark.snapshot(HURRIED_TIMEOUT_S if hurry else TIMEOUT_S)
        except KeyboardInterrupt:  # The user will not wait for the commands still in flight.
            snapshot = self.benchmark.snapshot(0)
        facts: dict[str, Any] = {"ended": ended}
        if (self.outputs or self.is_child) and graph.has_graph(snapshot):
            facts["bounds"] = bounds.by_bound(bounds.on_path(graph.build(snapshot)), snapshot)
        return self._with(snapshot, facts)

    def _with(self, snapshot: Snapshot, facts: dict[str, Any]) -> Snapshot:
        own = self.benchmark._recording.id
        processes = (attrs.evolve(p, **facts) if p.id == own else p for p in snapshot.processes)
        return attrs.evolve(snapshot, processes=tuple(processes))

    def _report(self, snapshot: Snapshot) -> bool:
        """Files come first: whoever has sent SIGTERM will soon send SIGKILL."""
        self._recognise_child()
        news = self._has_news(snapshot)
        failures = self._save(snapshot, self.outputs) if news else []
        table = self.table
        if self.family and self.is_child:
            self.family.hand_in(snapshot if news else None)
            table = None
        elif self.family:
            snapshot = self.family.gather(snapshot)
        if table == {} and self.benchmark._recording.was_printed(snapshot):
            table = None
        if news and (table is not None or (failures and self.table is None)):
            with suppress(OSError, ValueError, AttributeError):  # stderr is closed, or None.
                sys.stderr.write("\n")  # The program may have left a line unfinished.
                if self.is_child:
                    tell(f"child process {os.getpid()}")
                show(snapshot, sys.stderr, **table or {})
        for failure in failures:
            tell(failure)
        return not failures

    def _has_news(self, snapshot: Snapshot) -> bool:
        is_helper = self.family is not None and self.family.is_helper
        return not self.is_child or (not is_helper and _ran_the_program(snapshot))

    def _save(self, snapshot: Snapshot, templates: Iterable[str]) -> list[str]:
        failures = []
        for template in templates if wiring.attached else ():  # A reader must not overwrite a run.
            path = os.path.join(self.folder, output_path(template, child=self.is_child))
            options = self.page_options if writing.format_of(path) == "html" else {}
            try:
                writing.write(snapshot, path, **options)
            except Exception as error:  # Whatever it is, the other files and the table are due.
                cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
                failures.append(f"the run was not saved to {path}: {cause}")
        return failures

    # ---- Checkpoints

    def _start_checkpoints(self) -> None:
        background.keep_running("checkpoints", self._save_checkpoints, self._wants_checkpoints)

    def _wants_checkpoints(self) -> bool:
        return bool(self.every_s and self.outputs and not self._made)

    def _save_checkpoints(self) -> None:
        told: set[str] = set()
        while self._wants_checkpoints():
            time.sleep(self.every_s or 0)
            with self._lock, background.no_collection():
                if self._made or self.benchmark._blank or not wiring.attached:
                    continue
                self._recognise_child()
                snapshot = self._with(checkpoint(self.benchmark._stacks), {"ended": "running"})
                if self._has_news(snapshot):
                    for failure in {
                        *self._save(snapshot, filter(_takes_checkpoints, self.outputs))
                    } - told:
                        told.add(failure)
                        tell(failure)


def _format(template: str) -> writing.Format:
    return writing.FORMATS[writing.format_of(template) or "json"]


def _takes_checkpoints(template: str) -> bool:
    return not _format(template).needs_timeline and not template.startswith("/dev/std")


def _ran_the_program(snapshot: Snapshot) -> bool:
    """A child that has run none of the user's code is a library's helper."""
    files = {line.file for line in snapshot.lines if line.line and not line.file.startswith("<")}
    return len(snapshot) > 1 or bool(snapshot.coverage.total) or USER in map(origin, files)


class _FailingFlush:
    """Makes Python end with status 120. An exit handler has no other way to set one, short of
    `os._exit`, which would lose what the program's open files have not yet written."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()
        raise OSError("the run was not saved")


final_report = FinalReport(get_benchmark())
