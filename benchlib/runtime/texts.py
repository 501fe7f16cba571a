"""The program's source files as they were when it began, since people edit during a long run."""

from __future__ import annotations

import hashlib
import linecache
import os
import sys
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from benchlib.runtime import loaded_code
from benchlib.runtime.originals import time

MAX_FILES, MAX_BYTES = 100, 500_000


class Copy(NamedTuple):
    modified: float
    since: float
    """No later than it was read, since a file server's clock can be ahead."""
    lines: list[str]


copies: dict[str, Copy] = {}
"""By path."""
_IMPORTED = time.time()


def keep(file: str) -> None:
    """Call it as soon as the file is known to be the program's."""
    if file not in copies and len(copies) < MAX_FILES:
        with suppress(OSError, SyntaxError, ValueError, LookupError):
            if os.path.isfile(file) and os.path.getsize(file) <= MAX_BYTES:
                with tokenize.open(file) as stream:
                    lines, modified = stream.readlines(), os.fstat(stream.fileno()).st_mtime
                copies[file] = Copy(modified, min(modified, time.time()), lines)


def digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("".join(lines).encode(errors="backslashreplace")).hexdigest()[:32]


def line_at(file: str, number: int, date: float) -> str:
    return "".join(lines_at(file, date)[number - 1 : number])


def lines_at(file: str, date: float) -> list[str]:
    """The text that ran at that date. Empty if the file has changed, and no copy is that old."""
    try:
        return _lines_at(file, date)
    except (OSError, ValueError):  # A name that was sampled as it was freed may hold anything.
        return []


def _lines_at(file: str, date: float) -> list[str]:
    old = copies.get(file)
    if not os.path.isfile(file):  # It may be a notebook's cell.
        return old.lines if old else linecache.getlines(file)
    if (modified := os.path.getmtime(file)) > date:
        return old.lines if old and old.since <= date and _is_loaded(file, old) else []
    if old and old.modified != modified:
        del copies[file]
    keep(file)
    if (new := copies.get(file)) is None:
        linecache.checkcache(file)
        new = Copy(modified, modified, linecache.getlines(file))
    if _is_loaded(file, new):
        return new.lines
    if old and old is not new and _is_loaded(file, old):
        copies[file] = old
        return old.lines
    return []


def _is_loaded(file: str, copy: Copy) -> bool:
    """False if its module was imported before an edit, and has not been reloaded."""
    is_interactive = hasattr(sys, "ps1")  # Such a session can be far older than our import.
    if copy.modified < _IMPORTED and not is_interactive:
        return True
    return loaded_code.is_compiled_from(file, "".join(copy.lines))
