"""Notes the files that a program's kernels may have come from, and the sources that it builds."""

from __future__ import annotations

import json
import os
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path

from benchlib.runtime.provenance import USER, origin

FILES, MOST_OPENED = "files", 100
SOURCES, MOST_SOURCES = "sources", 100

_NO_SOURCES = (".pyc", ".so", ".bin", ".npy", ".json")


class Files:
    def __init__(self, notes: Path) -> None:
        self._notes, self._opened = notes, deque[str](maxlen=MOST_OPENED)
        self._noted, self._modules = set[str](), 0
        self._sources = set[str]()
        sys.addaudithook(self._hear)

    def _hear(self, event: str, details: tuple[object, ...]) -> None:
        if event == "open" and isinstance(details[0], str | os.PathLike) and details[1] == "r":
            with suppress(OSError, TypeError):
                if not (path := os.path.abspath(details[0])).endswith(_NO_SOURCES):
                    self._opened.append(path)

    def note_build(self, source: str | None) -> None:
        """Those that it has read lately, the latest first, and then its own modules."""
        is_new = source not in self._sources and len(self._sources) < MOST_SOURCES
        if source and is_new:
            self._sources.add(source)
            _append(self._notes / SOURCES, [source])
        files = list(self._opened)[::-1]
        if self._modules != (count := len(sys.modules)):
            modules = (getattr(each, "__dict__", {}) for each in list(sys.modules.values()))
            paths = (each.get("__file__") for each in modules)
            files += (path for path in paths if isinstance(path, str) and origin(path) == USER)
            self._modules = count
        if new := [file for file in files if file not in self._noted]:
            self._noted.update(new)
            _append(self._notes / FILES, list(map(os.path.abspath, new)))


def _append(file: Path, texts: list[str]) -> None:
    with open(file, "a", encoding="ascii") as stream:
        stream.write(json.dumps(texts) + "\n")


def read(file: Path) -> list[str]:
    with suppress(OSError, ValueError):
        lines = file.read_bytes().splitlines()
        return list(dict.fromkeys(text for line in lines for text in json.loads(line)))
    return []
