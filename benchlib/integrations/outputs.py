"""The files to which a run is saved, and which process's run is worth one."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

from benchlib.formats import stale, writing
from benchlib.model.errors import BenchlibError
from benchlib.model.process import Process
from benchlib.model.run import Run
from benchlib.model.snapshot import Snapshot
from benchlib.runtime import ranks, scratch
from benchlib.runtime.portable import command_line
from benchlib.runtime.provenance import USER, origin

_STDIN = 0


class Output:
    def __init__(self, template: str, *, source: bool = True, folder: str = "") -> None:
        self.template = template
        self._folder = folder or os.getcwd()  # The program may move.
        name = writing.format_of(template) or "json"
        self._format = writing.FORMATS[name]
        self._source = source
        self.descriptor = writing.descriptor_of(path := self._path())
        exists = os.path.exists(path)
        self._stream = os.stat(path) if self.descriptor is not None and exists else None
        self.is_file = self.descriptor is None and (os.path.isfile(path) or not exists)
        """Only one process may write to a pipe or a device, and only once."""
        self.takes_checkpoints = self.is_file and not self._format.needs_timeline
        self.is_per_process = self.is_file and (self._format.needs_timeline or name == "json")
        """Saved runs stay apart, with whole timelines, since `show` and `merge` add them up."""
        self.holds_family = name == "chrome" or not (
            self.is_per_process or self._format.needs_timeline
        )

    def check(self, arguments: Iterable[str] = ()) -> None:
        """Refuse a path now, rather than after the program has run for a week."""
        inputs = [path for word in arguments for path in _paths_in(word)]
        writing.check_writable(ranks.output_path(self.template), [*inputs, _STDIN])
        # The program's own modules may hide ones that a format needs.
        import_module(f"benchlib.{self._format.module}")

    def claim(self) -> None:
        if self.is_file:
            scratch.clear_abandoned(os.path.dirname(os.path.realpath(self._path())))
            stale.mark(self._path())

    def save(
        self, snapshot: Snapshot, of: Process, child: bool = False, suffix: str = ""
    ) -> str | None:
        """Returns what went wrong. Whatever that is, the other files and the table are due."""
        path = self._path(of=of, child=child, suffix=suffix)
        try:
            if self._stream and not os.path.samestat(os.stat(path), self._stream):
                raise OSError("the program has redirected it")
            writing.write(snapshot, path, source=self._source)
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            return f"the run was not saved to {path}: {cause}"
        stale.unmark(path)
        return None

    def _path(self, **whose: Any) -> str:
        return os.path.join(self._folder, ranks.output_path(self.template, **whose))


def _paths_in(argument: str) -> list[str]:
    """Such as in `--config=FILE`, `-cFILE`, `@FILE` or `FILE,FILE`."""
    after_flag = argument[2:] if argument.startswith("-") else ""
    parts = *re.split("[=,:@]", argument), *re.split("[=,;@]", argument)  # A drive has a colon.
    return [argument, argument.partition("=")[2], after_flag, *parts]


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < (value := float(text)) < math.inf:
            return value
    raise BenchlibError(f"an interval is a number of seconds above 0, not {text!r}")


def checkpoint_interval(text: str, outputs: list[Output]) -> float:
    if not any(output.takes_checkpoints for output in outputs):
        raise BenchlibError("checkpoints need an output file that holds totals, such as run.json")
    return seconds(text)


def new_run(command: Iterable[str], *, child: bool = False, id: str = "") -> Run:
    words = command_line(command)
    return Run(id or os.urandom(8).hex(), words, ranks.job(), ranks.place(child))


def ran_users_code(snapshot: Snapshot) -> bool:
    """A child that has not is some library's helper, and in no report."""
    if len(snapshot) > 1 or snapshot.coverage.total:
        return True
    if any(process.cut_short and process.compiled is False for process in snapshot.processes):
        return True  # The coarse sampler may have had no time to tell.
    placed = (line for line in snapshot.lines if line.line or line.file not in ("", line.function))
    files = {line.file for line in placed if line.file[:1] != "<"}
    return USER in map(origin, files)
