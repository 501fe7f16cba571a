"""Finds the line of the user's code behind a call that may have come through libraries."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from itertools import islice
from types import CodeType, FrameType

from benchlib.record.compiled import slow_path

Place = tuple[str, int, int, int]
"""The fields of a `Source`, which is made only for a snapshot so that attrs loads no sooner."""

PLUMBING, LIBRARY, USER = range(3)

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_TYPED_BY_USERS = ("<stdin", "<string>", "<console>", "<ipython-", "<python-input", "<doctest")
_MAX_FILES = 10_000

_ranks: dict[str, int] = {}


@slow_path
def file_ranks() -> dict[str, int]:
    return _ranks


@slow_path
def rank_file(file: str) -> int:
    folders = file.split(os.sep)[:-1]
    pyopencl = os.path.dirname(getattr(sys.modules.get("pyopencl"), "__file__", None) or _PACKAGE)
    if file.startswith("<"):
        rank = USER if file.startswith(_TYPED_BY_USERS) else PLUMBING
    elif file.startswith((_PACKAGE, pyopencl + os.sep)):
        rank = PLUMBING
    elif "site-packages" in folders or "dist-packages" in folders or _installed(file):
        rank = LIBRARY
    else:
        rank = PLUMBING if file.startswith(_STANDARD_LIBRARY) else USER
    if len(_ranks) >= _MAX_FILES:
        _ranks.clear()
    _ranks[file] = rank
    return rank


def is_benchlib(file: str) -> bool:
    return file.startswith(_PACKAGE)


def _installed(file: str) -> bool:
    """Whether it is in a package that pip put elsewhere, as with `--target` on a cluster."""
    for root in sys.path:
        if isinstance(root, str) and root and file.startswith(root + os.sep):
            package = file[len(root) + 1 :].partition(os.sep)[0].lower()
            with suppress(OSError):
                for name in os.listdir(root):
                    if name.endswith(".dist-info") and name.lower().startswith(f"{package}-"):
                        return True
    return False


def caller(skip: int = 0) -> FrameType | None:
    """The nearest frame of the user's own code, else of an installed library.

    `skip` is how many frames above the calling one are known to be benchlib's: looking costs.
    """
    library = None
    frame = sys._getframe(1 + skip).f_back
    while frame is not None:
        file = frame.f_code.co_filename
        rank = _ranks[file] if file in _ranks else rank_file(file)
        if rank == USER:
            return frame
        if rank == LIBRARY and library is None:
            library = frame
        frame = frame.f_back
    return library


def place_of(frame: FrameType | None) -> Place | None:
    if frame is None:
        return None
    code, line = frame.f_code, frame.f_lineno or 1
    if sys.version_info >= (3, 11):
        first, last, column, end = next(islice(code.co_positions(), frame.f_lasti // 2, None))
        if first == line and column is not None and end is not None:
            return code.co_filename, line, column + 1, max(column + 1, end if last == line else 0)
    return code.co_filename, line, 1, 1


def definition(code: CodeType) -> Place:
    return code.co_filename, code.co_firstlineno or 1, 1, 1
