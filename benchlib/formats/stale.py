"""A note beside an output that a run has yet to replace. It stays if that run crashes."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from benchlib.formats.writing import write_atomically
from benchlib.runtime.faults import warn_once

_NOTE = "is from an earlier run. A later one has not saved: it failed, was killed or still runs."

_marked: set[Path] = set()


def mark(path: str) -> None:
    if os.path.isfile(path):
        unmark(path)
        _marked.add(note := _note_of(path))
        with suppress(OSError):
            if not os.path.lexists(note):
                write_atomically(note, os.fsencode(f"{os.path.basename(path)} {_NOTE}\n"))


def unmark(path: str) -> None:
    with suppress(OSError):
        if _is_ours(note := _note_of(path)):
            note.unlink()


def warn_if_marked(path: str) -> None:
    """Warns if the file has such a note, unless this process left it and reads its last run."""
    with suppress(OSError):
        note = _note_of(path)
        is_newer = note.stat().st_mtime_ns >= os.stat(path).st_mtime_ns
        if is_newer and note not in _marked and _is_ours(note):
            warn_once(str(note), f"{path} {_NOTE}")


def _note_of(path: str) -> Path:
    return Path(f"{os.path.realpath(path)}.stale")


def _is_ours(note: Path) -> bool:
    """Whether this file is a note, and not an old run that a user put aside under its name."""
    return note.is_file() and note.read_bytes().rstrip().endswith(_NOTE.encode())
