"""The shortest names that tell a run's files, and its functions, from their namesakes."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import PurePath

from benchlib.model.calls import Call
from benchlib.model.snapshot import Snapshot

MODULE = "<module>"


class Names:
    def __init__(self, snapshot: Snapshot) -> None:
        self._files: defaultdict[str, set[str]] = defaultdict(set)
        self._functions: defaultdict[str, set[str]] = defaultdict(set)
        self._short: dict[str, str] = {}
        for call in snapshot.calls:
            for function, file in _steps(call):
                if file:
                    self._functions[function].add(file)
        files = {line.file for line in snapshot.lines}.union(*self._functions.values())
        for file in files:
            self._files[os.path.basename(file)].add(file)

    def file(self, path: str) -> str:
        """A file's base name, with as many folders as it takes to be unique."""
        if path not in self._short:
            others = self._files[os.path.basename(path)] - {path}
            parts = PurePath(path).parts
            tails = (os.path.join(*parts[at:]) for at in reversed(range(len(parts))))
            unique = (t for t in tails if not any(f"/{o}".endswith(f"/{t}") for o in others))
            self._short[path] = next(unique, path)
        return self._short[path]

    def shared(self) -> set[str]:
        """The names of functions that several files have."""
        return {function for function, files in self._functions.items() if len(files) > 1}

    def path(self, call: Call, with_file: set[str] | None = None) -> tuple[str, ...]:
        """A call's functions, such as "step physics.py" for a top level or a shared name."""

        def needs_file(function: str) -> bool:
            if with_file is not None:
                return function in with_file
            return function == MODULE or len(self._functions[function]) > 1

        return tuple(
            f"{function} {self.file(file)}" if file and needs_file(function) else function
            for function, file in _steps(call)
        )


def _steps(call: Call) -> Iterator[tuple[str, str]]:
    """Each function of the path with its file, which is empty where the run does not say."""
    return zip(call.path, chain(call.files, repeat("")), strict=False)
