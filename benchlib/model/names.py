"""The shortest names that tell a run's files, and its functions, from their namesakes."""

from __future__ import annotations

import os
from collections import defaultdict
from itertools import zip_longest
from pathlib import PurePath

from benchlib.model.calls import Call
from benchlib.model.snapshot import Snapshot

MODULE = "<module>"


class Names:
    def __init__(self, snapshot: Snapshot) -> None:
        self._files: defaultdict[str, set[str]] = defaultdict(set)
        self._short: dict[str, str] = {}
        functions = defaultdict[str, set[str]](set)
        for call in snapshot.calls:
            for function, file in zip(call.path, call.files, strict=False):
                functions[function].update([file] if file else ())
        for file in {line.file for line in snapshot.lines}.union(*functions.values()):
            self._files[os.path.basename(file)].add(file)
        self.with_file = {MODULE} | {name for name, files in functions.items() if len(files) > 1}
        """The functions that need their file: top levels, and names that several files have."""

    def file(self, path: str) -> str:
        """A file's base name, with as many folders as it takes to be unique."""
        if path not in self._short:
            others = [o.replace(os.sep, "/") for o in self._files[os.path.basename(path)] - {path}]
            parts = PurePath(path).parts
            tails = (PurePath(*parts[at:]).as_posix() for at in reversed(range(len(parts))))
            unique = (t for t in tails if not any(f"/{o}".endswith(f"/{t}") for o in others))
            self._short[path] = next(unique, path)
        return self._short[path]

    def path(self, call: Call, with_file: set[str] | None = None) -> tuple[str, ...]:
        """A call's functions, such as "step physics.py". Older runs do not have the files."""
        with_file = self.with_file if with_file is None else with_file
        return tuple(
            f"{function} {self.file(file)}" if file and function in with_file else function
            for function, file in zip_longest(call.path, call.files[: len(call.path)])
        )
