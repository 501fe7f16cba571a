"""`BENCHLIB=print` and `BENCHLIB_OUTPUT`: a process that reports on itself as it ends."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress

import attrs

from benchlib.analysis.family import ready_to_merge
from benchlib.integrations.ending import ending
from benchlib.integrations.outputs import Output, checkpoint_interval, new_run, ran_users_code
from benchlib.model.errors import BenchlibError
from benchlib.model.run import Run
from benchlib.model.snapshot import Snapshot
from benchlib.recording import wiring
from benchlib.recording.freeze import with_workers
from benchlib.render.table import show_last
from benchlib.runtime import lineage
from benchlib.runtime.faults import tell
from benchlib.runtime.windows import IS_WINDOWS

_OWNER = "BENCHLIB_OUTPUT_OWNER"
"""Tells the children that inherit an output's name that a process above them writes to it."""


class FinalReport:
    def __init__(self, table: bool, template: str | None) -> None:
        self._table = table
        self._output = Output(template) if template else None
        self._every_s: float | None = None
        self._run: Run | None = None
        self._is_child = False
        self._suffix = f"-{os.urandom(3).hex()}" if IS_WINDOWS else ""
        """Of a child's file. Windows gives the pid of a process that has ended to the next."""
        self._told: set[str] = set()
        with suppress(ValueError, TypeError):
            pid, owned, run = json.loads(os.environ.get(_OWNER, ""))
            if owned == template:
                self._run, self._is_child = Run(*run), pid != os.getpid()
        if self._output and self._is_child and not self._output.is_file:
            self._output = None
        if self._output:
            self._output.check()
        wiring.on_attach.append(self._claim_output)

    def save_every(self, interval: str) -> None:
        self._every_s = checkpoint_interval(interval, [self._output] if self._output else [])

    def _claim_output(self) -> None:
        """Only now: a process that merely reads runs may well be given this one."""
        run = self._identify()
        if self._output and not self._is_child:
            try:
                self._output.check(getattr(sys, "argv", ()))
            except (BenchlibError, OSError) as error:
                tell(f"the run will not be saved: {error}")
                self._output, self._table = None, True
                return
            os.environ[_OWNER] = json.dumps(
                [os.getpid(), self._output.template, attrs.astuple(run)]
            )
            self._output.claim()

    def _identify(self) -> Run:
        """A child of `multiprocessing` may have imported benchlib by itself."""
        self._is_child |= lineage.started_by() is not None
        self._run = self._run or new_run(getattr(sys, "argv", ()), child=self._is_child)
        return self._run

    def forked(self) -> None:
        self._is_child = True
        if self._output and not self._output.is_file:
            self._output = None

    def next_checkpoint_s(self, last_took_s: float) -> float | None:
        return self._every_s

    def keep_totals(self, snapshot: Snapshot) -> None:
        if self._output and self._output.takes_checkpoints and self._has_news(snapshot):
            self._save(self._output, snapshot)

    def keep_whole(self, snapshot: Snapshot) -> None:
        if not self._has_news(snapshot):
            return
        saved = True
        if self._output and wiring.attached:
            saved = self._save(self._output, ready_to_merge(snapshot))
        recording = ending.benchmark._recording
        snapshot = with_workers(snapshot, recording)
        if not saved or (self._table and not recording.was_printed(snapshot)):
            show_last(snapshot, f"benchlib: child process {os.getpid()}\n" * self._is_child)

    def _has_news(self, snapshot: Snapshot) -> bool:
        self._identify()
        return not self._is_child or ran_users_code(snapshot)

    def _save(self, output: Output, snapshot: Snapshot) -> bool:
        whole = with_workers(snapshot._with(run=self._identify()), ending.benchmark._recording)
        process = snapshot.processes[0]
        failure = output.save(whole, process, self._is_child, self._suffix * self._is_child)
        if failure and failure not in self._told:
            self._told.add(failure)
            tell(failure)
        return not failure
