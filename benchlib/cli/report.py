"""What `benchlib run` makes of its processes' runs: the advice, the files and the table."""

from __future__ import annotations

import json
import threading
from pathlib import Path
from typing import Any

import attrs

from benchlib.analysis.compare.members import Members
from benchlib.analysis.compare.merge import dropped, merge
from benchlib.analysis.family import ready_to_merge
from benchlib.cli.family import Family
from benchlib.formats.reading import load
from benchlib.integrations.outputs import Output, new_run, ran_users_code
from benchlib.model.errors import BenchlibError
from benchlib.model.frozen import FrozenDict
from benchlib.model.snapshot import Snapshot
from benchlib.render.table import show_last
from benchlib.runtime import texts
from benchlib.runtime.background import no_collection
from benchlib.runtime.children import cause_of_death
from benchlib.runtime.faults import tell
from benchlib.runtime.provenance import claim
from benchlib.runtime.scratch import has_ended
from benchlib.runtime.windows import IS_WINDOWS

NOT_SAVED = 120
"""The status of a program that went well, but whose run is lost. Python's, if a flush fails."""
_ONLY_TOTALS = "the run has no timeline: the program was stopped as it saved, or {} is full"


class Report:
    def __init__(self, family: Family, outputs: list[Output], table: dict[str, Any] | None) -> None:
        """`table` has the options of the table, if one is wanted."""
        self._family, self._outputs, self._table = family, outputs, table
        self._run = new_run(family.orders.command, id=family.orders.id)
        self._ended, self._copying = threading.Event(), threading.Lock()
        self._failures: dict[str, None] = {}
        self._others: dict[tuple[Path, int], Snapshot | None] = {}
        """The totals of each run that is not the program's, by its file and that file's date."""
        self._members = Members()
        if family.orders.package:
            claim(family.orders.package)

    def started(self, pid: int) -> None:
        if self._family.orders.every_s:
            threading.Thread(target=self._copy_checkpoints, args=[pid], daemon=True).start()

    def _copy_checkpoints(self, pid: int) -> None:
        told: set[str] = set()
        outputs = [output for output in self._outputs if output.takes_checkpoints]
        while not self._ended.wait(self._family.orders.every_s):
            with self._copying:
                if not self._ended.is_set():
                    self._save(pid, None, outputs)
                for failure in self._failures.keys() - told:
                    told.add(failure)
                    tell(failure)

    def finish(self, pid: int, status: int) -> int:
        self._ended.set()
        with self._copying, no_collection():
            try:
                self._failures.clear()
                self._others.clear()
                self._members = Members()
                notes = self._read_notes()
                snapshot = self._save(pid, status, self._outputs)
                if pid not in notes and _has_only_totals(snapshot, pid):
                    self._failures[_ONLY_TOTALS.format(self._family.folder.parent)] = None
                self._say(snapshot, notes, pid)
            finally:
                self._family.remove_folder()
        is_lost = self._outputs and (self._failures or snapshot is None)
        return NOT_SAVED if status == 0 and is_lost else status

    def _read_notes(self) -> dict[int, dict[str, Any]]:
        """By pid. A page then shows the program's source as it was during the run."""
        found = {}
        for file in self._family.folder.glob("*.notes"):
            found[_pid(file)] = notes = json.loads(file.read_bytes())
            texts.copies.update((path, texts.Copy(*copy)) for path, copy in notes["texts"].items())
        return found

    def _save(self, pid: int, status: int | None, outputs: list[Output]) -> Snapshot | None:
        """Returns the run of the whole family. `status` is None while the program runs."""
        files = sorted(self._family.folder.glob("*.run"), key=lambda file: file.stat().st_mtime_ns)
        latest = {_pid(file): file for file in files}
        own = self._load(latest[pid], ended=_ending(status)) if pid in latest else None
        if own is not None:
            self._write(own, [output for output in outputs if not output.holds_family], own)
            self._members.add(own)
        others = self._save_others(files, latest, pid, outputs)
        if not (everyone := [own, *others] if own else others):
            return None
        whole = merge(everyone)
        if others:
            whole = attrs.evolve(whole, members=self._members.result())
        heard_of = {*latest, *(process.pid for process in whole.processes)}
        if silent := self._family.started() - heard_of - {pid}:
            left_out = FrozenDict({**whole.left_out, "children": len(silent)})
            whole = attrs.evolve(whole, left_out=left_out)
        self._write(whole, [output for output in outputs if output.holds_family], everyone[0])
        return whole

    def _save_others(
        self, files: list[Path], latest: dict[int, Path], pid: int, outputs: list[Output]
    ) -> list[Snapshot]:
        """Those of children, and of whatever an `exec` has ended. Each gets files of its own."""
        apart = [output for output in outputs if output.is_per_process]
        known, self._others = self._others, {}
        runs: dict[str, Snapshot] = {}
        for file in [*files, *self._family.folder.glob("*.worker")]:
            if file == latest.get(pid):
                continue
            if (key := (file, file.stat().st_mtime_ns)) not in known:
                replaced = file.suffix == ".run" and file != latest[_pid(file)]
                known[key] = self._save_other(file, replaced, pid, apart, runs)
            if run := self._others.setdefault(key, known[key]):
                runs[run.processes[0].id] = run
        return list(runs.values())

    def _save_other(
        self, file: Path, replaced: bool, pid: int, outputs: list[Output], runs: dict[str, Snapshot]
    ) -> Snapshot | None:
        cause = "" if IS_WINDOWS else "exec"  # There, a later child has been given the same pid.
        run = self._load(file, ended=cause if replaced else None)
        if run is None or not ran_users_code(run):
            return None
        process = run.processes[0]
        if (same := runs.get(process.id)) and (same.elapsed_ns or 0) >= (run.elapsed_ns or 0):
            return None  # A worker has saved for itself since.
        suffix = f"-{cause}{process.id[:6]}" if replaced else ""
        if not (run.timeline.commands or run.timeline.blocks):  # The family's trace has it all.
            outputs = [output for output in outputs if not output.holds_family]
        self._write(run, outputs, run, child=process.pid != pid, suffix=suffix)
        self._members.add(run)
        return attrs.evolve(run, timeline=dropped([run.timeline]))

    def _load(self, file: Path, ended: str | None) -> Snapshot | None:
        """`ended` is what we know of its end, which can be more than it knew itself."""
        try:
            snapshot = load(file)
        except (BenchlibError, OSError):  # A child may have another release of benchlib.
            return None
        known, pid = snapshot.processes[0].ended, snapshot.processes[0].pid
        if not ended and known == "running" and pid and has_ended(pid):
            ended = "exit"  # Only its parent knew how.
        cut_short = bool(ended) and known == "running"
        ended = ended if ended and known in ("running", "exit") else known
        return ready_to_merge(snapshot._with(run=self._run, ended=ended, cut_short=cut_short))

    def _write(
        self, snapshot: Snapshot, outputs: list[Output], named_after: Snapshot, **whose: Any
    ) -> None:
        for output in outputs:
            if failure := output.save(snapshot, named_after.processes[0], **whose):
                self._failures[failure] = None

    def _say(self, snapshot: Snapshot | None, notes: dict[int, dict[str, Any]], pid: int) -> None:
        is_news = self._table or not notes.get(pid, {}).get("printed") or any(self._others.values())
        if snapshot is None:
            tell("there are no figures: the program left neither a run nor a checkpoint")
        elif self._table is not None and (is_news or self._failures):
            show_last(snapshot, **self._table)
        for failure in self._failures:
            tell(failure)
        matched = {glob for each in notes.values() for glob in each["matched"]}
        for glob in sorted({*self._family.orders.bill} - matched) if pid in notes else ():
            tell(f"--bill {glob} matched no function that the program imported")


def _has_only_totals(snapshot: Snapshot | None, pid: int) -> bool:
    """Of a program that left no notes: whether it had begun its last save."""
    processes = () if snapshot is None else snapshot.processes
    return any(process.pid == pid and not process.cut_short for process in processes)


def _pid(file: Path) -> int:
    return int(file.name.partition("-")[0])


def _ending(status: int | None) -> str | None:
    if status is None:
        return None
    return cause_of_death(status) or (f"exit status {status}" if status else "exit")
