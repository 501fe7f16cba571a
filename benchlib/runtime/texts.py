"""The program's source files as they were when it began, since people edit during a long run."""

from __future__ import annotations

import linecache
import os
import tokenize
from contextlib import suppress
from typing import NamedTuple

from benchlib.runtime.originals import time

MAX_FILES, MAX_BYTES = 100, 500_000


class Copy(NamedTuple):
    modified: float
    since: float
    """No later than it was read, since a file server's clock can be ahead."""
    lines: list[str]


copies: dict[str, Copy] = {}
"""By path."""
recorded_by: set[int] = set()
"""The pids of the children for whose runs `copies` stands too."""


def keep(file: str) -> None:
    """Call it as soon as the file is known to be the program's."""
    if file not in copies and len(copies) < MAX_FILES:
        with suppress(OSError, SyntaxError, ValueError, LookupError):
            if os.path.isfile(file) and os.path.getsize(file) <= MAX_BYTES:
                with tokenize.open(file) as stream:
                    lines, modified = stream.readlines(), os.fstat(stream.fileno()).st_mtime
                copies[file] = Copy(modified, min(modified, time.time()), lines)


def line_at(file: str, number: int, date: float) -> str:
    """As it stood at that date. Empty if the file has changed since, and no copy is that old."""
    try:
        lines = _lines_at(file, date)
    except (OSError, ValueError):  # A name that was sampled as it was freed may hold anything.
        return ""
    return lines[number - 1] if 0 < number <= len(lines) else ""


def _lines_at(file: str, date: float) -> list[str]:
    copy = copies.get(file)
    if not os.path.isfile(file):  # It may be a notebook's cell.
        return copy.lines if copy else linecache.getlines(file)
    if (modified := os.path.getmtime(file)) <= date:
        if copy and copy.modified != modified:
            del copies[file]
        keep(file)
        return copies[file].lines if file in copies else linecache.getlines(file)
    return copy.lines if copy and copy.since <= date else []
