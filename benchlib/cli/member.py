"""What `benchlib run` does inside the program and its Python children: it records and saves."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import PathFinder
from os import replace
from pathlib import Path
from typing import Any

from benchlib.cli.family import TAP, Family, Orders
from benchlib.formats import saved
from benchlib.integrations.ending import ending
from benchlib.intercept.attach import has_gil
from benchlib.model.snapshot import Snapshot
from benchlib.recording.freeze import with_workers
from benchlib.runtime import background, lineage, texts
from benchlib.runtime.faults import tell
from benchlib.runtime.imports import when_imported
from benchlib.runtime.originals import time
from benchlib.runtime.portable import when_not_in_use
from benchlib.runtime.provenance import claim

FIRST_CHECKPOINT_S, CHECKPOINT_S = 0.1, 1.0
"""They come often at first, so that a short program that crashes loses little."""
CHECKPOINT_SHARE = 0.02
"""Of the time, beyond which they come less often."""

_HELPERS = re.compile(r"\b(resource_tracker|forkserver)\b import main")
"""These serve `multiprocessing`, and outlive the program."""
_PYTHON = re.compile(r"python[\d.]*t?|(?i:pythonw?[\d.]*t?\.exe)")
_ENVIRONMENT = 5
"""Its place among the options of `Popen._execute_child`."""


def join() -> None:
    """Called as Python starts, before the program loads."""
    if lineage.is_our_command() or not ending.benchmark.enabled:
        return
    family = Family.of_this_process()
    orders, is_helper = family.orders, bool(_HELPERS.search(" ".join(sys.orig_argv)))
    when_imported("subprocess", functools.partial(_follow_subprocesses, family))
    if has_gil():
        if orders.package:
            claim(orders.package)
        finish_tap = None
        if notes := os.environ.get(TAP):
            from benchlib.tuning.tap import listener

            finish_tap = listener.start(notes)
        matched: set[str] = set()
        if orders.bill:
            from benchlib.cli import billing

            matched = billing.start(orders.bill, orders.name)
        texts.keep(os.path.join(os.getcwd(), sys.argv[0]))
        ending.benchmark.reset(**orders.recording)  # That loads what recording needs.
        ending.add(_Member(family, matched, is_helper, finish_tap))
        for folder in {orders.folder, os.path.dirname(os.path.abspath(sys.argv[0]))}:
            _forget_shadowed(folder)
        ending.benchmark.reset()
    if not is_helper:  # Last: a pool may stop a worker that is still starting, and nothing is lost.
        family.note_own_start()


class _Member:
    def __init__(
        self,
        family: Family,
        matched: set[str],
        is_helper: bool,
        finish_tap: Callable[[Snapshot], Snapshot] | None,
    ) -> None:
        self._family, self._matched, self._finish_tap = family, matched, finish_tap
        self.forked()
        self._is_helper = is_helper

    def forked(self) -> None:
        self._name = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._began_s, self._is_helper = time.monotonic(), False

    def next_checkpoint_s(self, last_took_s: float) -> float | None:
        if self._is_helper:
            return None
        usual_s = min(max((time.monotonic() - self._began_s) / 4, FIRST_CHECKPOINT_S), CHECKPOINT_S)
        pause_s = max(usual_s, last_took_s / CHECKPOINT_SHARE)
        return min(pause_s, self._family.orders.every_s or pause_s)

    def keep_totals(self, snapshot: Snapshot) -> None:
        if not self._is_helper:
            self._write(f"{self._name}.run", saved.dumps(snapshot))

    def keep_whole(self, snapshot: Snapshot) -> None:
        if self._is_helper:
            return
        snapshot = self._finish_tap(snapshot) if self._finish_tap else snapshot
        recording = ending.benchmark._recording
        notes = {
            "printed": recording.was_printed(with_workers(snapshot, recording)),
            "matched": sorted(self._matched),
            "texts": texts.copies.copy(),
        }
        for id, worker in list(recording.workers.items()):
            self._write(f"{id}.worker", saved.dumps(worker))
        with background.no_collection():
            if self._write(f"{self._name}.run", saved.dumps(snapshot)):
                self._write(f"{self._name}.notes", json.dumps(notes))
            elif not self._family.folder.exists():
                _save_alone(snapshot, self._family.orders)

    def _write(self, name: str, text: str) -> bool:
        """The parent says what is missing. It takes the folder along as it ends."""
        folder, data = self._family.folder, text.encode()
        unfinished = os.fsencode(folder / f"{self._name}.tmp")
        with suppress(OSError):
            if background.watch:
                background.watch.write_file(unfinished, data)
            else:
                Path(os.fsdecode(unfinished)).write_bytes(data)
            when_not_in_use(lambda: replace(unfinished, os.fsencode(folder / name)))
            return True
        return False


def _save_alone(snapshot: Snapshot, orders: Orders) -> None:
    """For a child that has outlived `benchlib run`."""
    from benchlib.analysis.family import ready_to_merge
    from benchlib.integrations.outputs import Output, new_run, ran_users_code

    if orders.own_files and ran_users_code(snapshot):
        snapshot = ready_to_merge(snapshot._with(run=new_run(orders.command, id=orders.id)))
        process = snapshot.processes[0]
        for template in orders.own_files:
            output = Output(template, source=orders.source, folder=orders.started_in)
            if failure := output.save(snapshot, process, True):
                tell(failure)


def _follow_subprocesses(family: Family, subprocess: Any) -> None:
    """A child may be given an environment of its own, or flags that keep us out.

    Round `Popen.__init__`, our frame would take the warnings that are meant for its caller.
    """
    execute = subprocess.Popen._execute_child

    @functools.wraps(execute)
    def _execute_child(popen: Any, command: Any, *options: Any) -> None:
        is_python, given = _runs_python(command), list(options)
        if is_python and given[_ENVIRONMENT]:  # An empty one is meant to be empty.
            given[_ENVIRONMENT] = family.environment(given[_ENVIRONMENT])
        execute(popen, command, *given)
        if is_python:
            family.note_start(popen.pid)

    subprocess.Popen._execute_child = _execute_child


def _runs_python(command: object) -> bool:
    if not isinstance(command, list | tuple):
        return False
    words = [os.path.basename(os.fsdecode(word)) for word in command[:3]]
    passes_through = {"-V", "--version", "-h", "--help"} & set(words[1:2]) or "benchlib" in words
    return bool(words and _PYTHON.fullmatch(words[0]) and not passes_through)


def _forget_shadowed(folder: str) -> None:
    """The program's own `attr.py` or `platform.py` must win over the one that we have loaded."""
    for name in {name.partition(".")[0] for name in sys.modules} - {"benchlib", "__main__"}:
        loaded = getattr(sys.modules.get(name), "__spec__", None)
        own = PathFinder.find_spec(name, [folder]) if loaded and loaded.has_location else None
        if loaded and own and own.has_location and own.origin != loaded.origin:
            for module in [module for module in sys.modules if module.partition(".")[0] == name]:
                del sys.modules[module]
