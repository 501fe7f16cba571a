"""Short names for the files and lines of a run, by which the parts of the page find each other."""

from __future__ import annotations

from benchlib.model.names import Names
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.render.text import visible


class Places:
    def __init__(self, snapshot: Snapshot) -> None:
        self._names = Names(snapshot)

    def file(self, path: str) -> str:
        return visible(self._names.file(path))

    def line(self, source: Source | None) -> str | None:
        return f"{self.file(source.file)}:{source.line}" if source else None
