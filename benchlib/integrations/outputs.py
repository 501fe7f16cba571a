"""The files to which a process saves its run."""

from __future__ import annotations

import os
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from benchlib.formats import stale, writing
from benchlib.model.snapshot import Snapshot
from benchlib.runtime import scratch
from benchlib.runtime.descriptors import Descriptor
from benchlib.runtime.ranks import output_path


class Output:
    def __init__(self, template: str, folder: str, *, source: bool = True) -> None:
        """`folder` is where the program started, since it may move."""
        self.template, self._folder = template, folder
        name = writing.format_of(template) or "json"
        self._format = writing.FORMATS[name]
        self._options: dict[str, Any] = {"source": source} if name == "html" else {}
        number = writing.descriptor_of(path := self._path())
        self._descriptor = (
            Descriptor(number) if number is not None and os.path.exists(path) else None
        )
        self.is_file = number is None and (os.path.isfile(path) or not os.path.exists(path))
        """Only one process may write to a pipe or a device, and only once."""
        self.takes_checkpoints = self.is_file and not self._format.needs_timeline
        self.holds_family = not (self._format.needs_timeline or (name == "json" and self.is_file))
        """Saved runs stay apart, with their timelines, since `show` and `merge` add them up."""

    def check(self, inputs: Iterable[str]) -> None:
        """Refuse a path now, rather than after the program has run for a week."""
        writing.check_writable(output_path(self.template), inputs)
        # The program's own modules may hide ones that a format needs.
        import_module(f"benchlib.{self._format.module}")

    def claim(self) -> None:
        if self.is_file:
            scratch.clear_abandoned(os.path.dirname(os.path.realpath(self._path())))
            stale.mark(self._path())

    def save(self, snapshot: Snapshot, child: bool, suffix: str) -> str | None:
        """Returns what went wrong. Whatever that is, the other files and the table are due."""
        path = self._path(child, suffix)
        try:
            if self._descriptor and not self._descriptor.is_intact():
                raise OSError("the program has closed or redirected it")
            writing.write(snapshot, path, **self._options)
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            return f"the run was not saved to {path}: {cause}"
        stale.unmark(path)
        return None

    def _path(self, child: bool = False, suffix: str = "") -> str:
        return os.path.join(self._folder, output_path(self.template, child=child, suffix=suffix))
