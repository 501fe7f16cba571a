"""Finds the line of the user's code behind a call that may have come through libraries."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice
from types import CodeType, FrameType
from typing import NamedTuple

PLUMBING, LIBRARY, USER = range(3)
INNER_FRAMES, OUTER_FRAMES = 128, 64

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_STARTERS = {
    "_bootstrap": os.path.join("multiprocessing", "process.py"),
    "run_main": os.path.join(_PACKAGE, "cli", "billing.py"),
    "_profile": os.path.join(_PACKAGE, "integrations", "ipython.py"),
    "_profile_awaiting": os.path.join(_PACKAGE, "integrations", "ipython.py"),
}
_SHELLS = ("IPython", "ipykernel")
"""These are never the program, even while it awaits something and only they are on the stack."""
_TYPED_BY_USERS = (
    *("<stdin", "<console>", "<ipython-", "<python-input", "<doctest"),
    "<dynamic-code>",  # A function of the main module, as cloudpickle sends it.
)


class Frame(NamedTuple):
    """Where a function stood, without the function. Lines and columns count from 1."""

    file: str
    function: str
    first_line: int
    line: int
    column: int = 1
    end_column: int = 1


_claimed: list[str] = []


def claim(path: str) -> None:
    """Take an installed package or module for the user's code, since it is the program."""
    _claimed.append(path + os.sep if os.path.isdir(path) else path)
    origin.cache_clear()


@lru_cache(maxsize=10_000)
def origin(file: str) -> int:
    """Whose code a file holds. Plumbing is benchlib, pyopencl, Python and generated code."""
    folders = file.split(os.sep)[:-1]
    if file.startswith(tuple(_claimed)):
        return USER
    if file.startswith(("<", "memory:0x")):  # The second is a template of Mako's.
        is_program = file == "<string>" and getattr(sys, "argv", [])[:1] == ["-c"]
        return USER if is_program or file.startswith(_TYPED_BY_USERS) else PLUMBING
    if file.startswith((_PACKAGE, _pyopencl_folder())):
        return PLUMBING
    if "site-packages" in folders or "dist-packages" in folders or _installed(file):
        return LIBRARY
    return PLUMBING if file.startswith(_STANDARD_LIBRARY) else USER


def is_benchlib(file: str) -> bool:
    return file.startswith(_PACKAGE)


def is_invoker(file: str) -> bool:
    """Whether it is the code that pyopencl generates to set a kernel's arguments and launch it."""
    return file.startswith("<") and "pyopencl invoker" in file


@lru_cache(maxsize=10_000)
def package_of(file: str) -> str:
    """The top-level package or module of a library's file. Empty for most generated code."""
    if file.startswith("<frozen "):
        return file.removeprefix("<frozen ").rstrip(">").partition(".")[0]
    if is_invoker(file):
        return "pyopencl"
    if not os.path.isabs(file):
        return ""
    if is_benchlib(file):
        return "benchlib"
    if file.startswith(_pyopencl_folder()):
        return "pyopencl"
    installed = re.match(r".*[/\\](site|dist)-packages[/\\]", file)
    roots = [installed[0]] if installed else [f"{root}{os.sep}" for root in sys.path]
    root = max(filter(file.startswith, roots), key=len, default=os.path.dirname(file) + os.sep)
    return file.removeprefix(root).partition(os.sep)[0].removesuffix(".py")


def _pyopencl_folder() -> str:
    file = getattr(sys.modules.get("pyopencl"), "__file__", None)
    return os.path.dirname(file or _PACKAGE) + os.sep


def _installed(file: str) -> bool:
    """Whether it is in a package that pip put elsewhere, as with `--target` on a cluster."""
    for root in sys.path:
        if isinstance(root, str) and root and file.startswith(root + os.sep):
            package = file[len(root) + 1 :].partition(os.sep)[0]
            if package in _installed_in(root):
                return True
    return False


@cache
def _installed_in(root: str) -> set[str]:
    """What pip put there, under names that may differ from the distributions', as `cv2` does."""
    names: set[str] = set()
    with suppress(OSError):
        for info in (name for name in os.listdir(root) if name.endswith(".dist-info")):
            with suppress(OSError), open(os.path.join(root, info, "RECORD"), "rb") as record:
                names.update(os.fsdecode(row.split(b",")[0].split(b"/")[0]) for row in record)
    return names


def program_frames(frames: Iterable[Frame]) -> list[Frame]:
    """The frames of the user's own code. Without any, the program is an installed package."""
    found: list[list[Frame]] = [[], [], []]
    for frame in frames:
        if _starts_program(frame.file, frame.function):
            found = [[], [], []]
        found[origin(frame.file)].append(frame)
    if not found[USER] and any(package_of(frame.file) in _SHELLS for frame in found[LIBRARY]):
        return []
    return found[USER] or found[LIBRARY]


def _starts_program(file: str, function: str) -> bool:
    """What called such a frame is a forked child's parent, `--bill`, or the cell magic."""
    return file.endswith(_STARTERS.get(function.rpartition(".")[2], "\0"))


def caller() -> Frame | None:
    """The line of the program that has led to this call."""
    library = None
    for frame in outwards(sys._getframe(1)):
        if _starts_program(frame.f_code.co_filename, frame.f_code.co_name):
            break
        whose = origin(frame.f_code.co_filename)
        if whose == USER:
            return describe(frame)
        if whose == LIBRARY:
            library = library or frame
    return library and describe(library)


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def ends_of_stack(frame: FrameType | None) -> list[FrameType]:
    """The frames that lead to this one, outermost first, without the middle of a deep stack."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    del frames[INNER_FRAMES:-OUTER_FRAMES]
    frames.reverse()
    return frames


def describe(frame: FrameType) -> Frame:
    code = frame.f_code
    found = definition(code)._replace(line=frame.f_lineno or 1)
    if sys.version_info >= (3, 11):
        first, last, column, end = next(islice(code.co_positions(), frame.f_lasti // 2, None))
        if first == found.line and column is not None and end is not None:
            end = end if last == first else 0
            return found._replace(column=column + 1, end_column=max(column + 1, end))
    return found


def definition(code: CodeType) -> Frame:
    line = code.co_firstlineno or 1
    return Frame(code.co_filename, getattr(code, "co_qualname", code.co_name), line, line)
