"""The processes of one `benchlib run`. They meet in a temporary folder.

Each Python child has a file there from its start, another with its totals, and one from its end.
"""

from __future__ import annotations

import functools
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from benchlib.analysis.compare.merge import Merger
from benchlib.api import Benchmark
from benchlib.cli.inputs import load_totals
from benchlib.formats.writing import write
from benchlib.integrations.endings import PYTHON
from benchlib.model.frozen import FrozenDict
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Timeline
from benchlib.runtime import scratch
from benchlib.runtime.imports import when_imported

_VARIABLE = "BENCHLIB_FAMILY"
_STARTUP = str(Path(__file__).with_name("startup"))
_HELPERS = re.compile(r"\b(resource_tracker|forkserver)\b import main")
"""These serve `multiprocessing`, and outlive the program."""
_ENVIRONMENT = 5
"""Its place among the options of `Popen._execute_child`."""


class Family:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._host = platform.node()
        self.is_helper = False
        self.orders = (folder / "orders").read_text(encoding="ascii")
        when_imported("subprocess", self._follow_subprocesses)

    @classmethod
    def found(cls, orders: str) -> Family:
        chosen = tempfile.tempdir
        folder = Path(tempfile.mkdtemp(prefix=scratch.prefix()))
        tempfile.tempdir = chosen  # The program may yet set TMPDIR.
        scratch.clear_abandoned(str(folder.parent))
        (folder / "orders").write_text(orders, encoding="ascii")
        family = cls(folder)
        os.environ.update(family.follow(os.environ))
        return family

    @classmethod
    def join(cls) -> Family | None:
        if _VARIABLE not in os.environ:
            return None
        family = cls(Path(os.environ[_VARIABLE]))
        family.is_helper = bool(_HELPERS.search(" ".join(sys.orig_argv)))
        family._make_room()
        return family

    def announce(self) -> None:
        """From now on, this process is missed if it leaves no figures."""
        if not (self.is_helper or self.is_led_here):
            self._mark(os.getpid(), ".started")

    @property
    def is_led_here(self) -> bool:
        return self._folder.name.startswith(scratch.prefix())

    def _make_room(self) -> None:
        """Another program may have had this pid, as before an `exec`."""
        with suppress(OSError):
            self._file(os.getpid(), ".ended").unlink()
            earlier = self._file(os.getpid(), f"-{os.urandom(4).hex()}.json")
            self._file(os.getpid(), ".json").rename(earlier)

    def follow(self, environment: Mapping[Any, Any]) -> dict[str, Any]:
        """The environment with which a Python joins the family."""
        given = {os.fsdecode(name): value for name, value in environment.items()}
        theirs = os.fsdecode(given.get("PYTHONPATH", "")).split(os.pathsep)
        path = [_STARTUP, *(folder for folder in theirs if folder != _STARTUP)]
        return given | {
            _VARIABLE: str(self._folder),
            "PYTHONPATH": os.pathsep.join(path if theirs != [""] else path[:1]),
        }

    def _follow_subprocesses(self, subprocess: Any) -> None:
        """A child may be given an environment of its own, or flags that keep us out.

        Round `Popen.__init__`, our frame would take the warnings that are meant for its caller.
        """
        execute = subprocess.Popen._execute_child

        @functools.wraps(execute)
        def _execute_child(popen: Any, command: Any, *options: Any) -> None:
            is_python, given = _runs_python(command), list(options)
            if is_python and given[_ENVIRONMENT]:  # An empty one is meant to be empty.
                given[_ENVIRONMENT] = self.follow(given[_ENVIRONMENT])
            execute(popen, command, *given)
            if is_python:
                self._mark(popen.pid, ".started")

        subprocess.Popen._execute_child = _execute_child

    def forked(self) -> None:
        self.is_helper = False
        if sys._getframe(1).f_globals.get("__name__") != "subprocess":  # That one will `exec`.
            self.announce()

    def _file(self, pid: int | None, ending: str) -> Path:
        return self._folder / f"{self._host}-{pid}{ending}"

    def _mark(self, pid: int, ending: str) -> None:
        with suppress(OSError):  # The parent has ended, and taken the folder along.
            self._file(pid, ending).touch()

    def before_snapshot(self, benchmark: Benchmark) -> None:
        """What `worker` has brought of a child that reports for itself would count twice."""
        workers = benchmark._recording.workers
        for id, snapshot in list(workers.items()):
            if all(self._file(snapshot.processes[0].pid, e).exists() for e in (".json", ".ended")):
                del workers[id]

    def hand_in(self, snapshot: Snapshot) -> None:
        with suppress(OSError):
            write(attrs.evolve(snapshot, timeline=Timeline()), self._file(os.getpid(), ".json"))

    def leave(self) -> None:
        self._mark(os.getpid(), ".ended")

    def gather(self, snapshot: Snapshot) -> Snapshot:
        silent = {file.stem for file in self._folder.glob("*.started")}
        silent -= {file.stem for file in self._folder.glob("*.ended")}
        merger = Merger()
        if files := sorted(self._folder.glob("*.json")):
            merger.add(snapshot, "the program")
        for file in files:
            with suppress(OSError, ValueError):
                child = load_totals(str(file))
                if merger.origins.keys().isdisjoint(process.id for process in child.processes):
                    merger.add(child, file.name)
                silent.discard(file.stem)
        if len(merger.origins) > len(snapshot.processes):
            snapshot = merger.result()
        if not silent:
            return snapshot
        left_out = FrozenDict({**snapshot.left_out, "children": len(silent)})
        return attrs.evolve(snapshot, left_out=left_out)

    def disband(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _runs_python(command: object) -> bool:
    if not isinstance(command, list | tuple):
        return False
    words = [os.path.basename(os.fsdecode(word)) for word in command[:3]]
    passes_through = {"-V", "--version", "-h", "--help"} & set(words[1:2]) or "benchlib" in words
    return bool(words and PYTHON.fullmatch(words[0]) and not passes_through)
