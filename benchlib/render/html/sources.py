"""Reads the program's source, if it is to the letter what the run executed.

A saved run can come from a stranger and name any file, and the page may go back to that stranger.
It gets a file only by holding the digest of all its text.
"""

from __future__ import annotations

import os
import tokenize
from typing import NamedTuple

from benchlib.model.snapshot import Snapshot
from benchlib.runtime import texts

MAX_BYTES = 500_000
"""Of all the files in one page."""


class Text(NamedTuple):
    lines: dict[int, str]
    """By number."""
    remark: str | None = None
    """Why these are not all the lines of the file."""


class _Unfit(Exception):
    """Why a file is not shown, as the end of a sentence about it."""


class Reader:
    """Reads files until the page has had its fill."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._processes = snapshot.processes
        self._bytes_left = MAX_BYTES

    def read(self, path: str, saved: dict[int, str]) -> Text:
        """`saved` holds the lines of this file whose text is in the run."""
        try:
            lines = self._verified(path)
        except _Unfit as why:
            return Text(saved, f"This file {why}, so only the lines saved with the run are shown.")
        self._bytes_left -= sum(map(len, lines))
        return Text({number: line.rstrip() for number, line in enumerate(lines, 1)})

    def _verified(self, path: str) -> list[str]:
        digests = {p.file_digests[path] for p in self._processes if path in p.file_digests}
        if len(digests) > 1:
            raise _Unfit("was edited between the runs that are added up here")
        if not all(process.file_digests for process in self._processes):
            digests.clear()  # That process may have run any text.
        if (copy := texts.copies.get(path)) and texts.digest(copy.lines) in digests:
            self._check_size(sum(map(len, copy.lines)))
            return copy.lines
        try:
            if not os.path.isfile(path):
                raise _Unfit("was not found")
            if not digests:
                raise _Unfit("is not known to be what ran")
            self._check_size(os.path.getsize(path))
            with tokenize.open(path) as stream:
                lines = stream.readlines()
        except (OSError, SyntaxError, ValueError, LookupError):
            raise _Unfit("could not be read") from None
        if texts.digest(lines) not in digests:
            raise _Unfit("has changed since the run")
        return lines

    def _check_size(self, size: int) -> None:
        if size > self._bytes_left:
            raise _Unfit(f"would take the page's source past {MAX_BYTES // 1000} kB")
