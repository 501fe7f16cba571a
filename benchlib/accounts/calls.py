"""The call path and the line of the program's own code in a stack of frames."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from benchlib.accounts.libraries import libraries
from benchlib.model.source import LibraryLine, Source
from benchlib.runtime import texts
from benchlib.runtime.provenance import Frame, program_frames

MAX_DEPTH = 64

_INLINE = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
"""Python makes functions of these, more or fewer from version to version."""


class CallSite(NamedTuple):
    path: tuple[str, ...] = ()
    file: str = ""
    first_line: int = 0
    """With `file`, where the last function of the path is defined."""
    source: Source | None = None
    within: LibraryLine | None = None
    """The innermost line of a library that made the call for `source`. Without one, the function
    of pyopencl that `source` called, unless that is a kernel's invoker."""
    files: tuple[str, ...] = ()
    """Of each function of the path."""


@lru_cache(maxsize=4_096)
def call_site(frames: tuple[Frame, ...]) -> CallSite:
    own, called = split_stack(frames)
    library, pyopencl, _ = libraries(called)
    return site_of(own)._replace(within=library or pyopencl)


def split_stack(frames: tuple[Frame, ...]) -> tuple[tuple[Frame, ...], tuple[Frame, ...]]:
    """The program's own frames, and those that the innermost of them has led to."""
    own = tuple(program_frames(frames))
    return own, frames[len(frames) - frames[::-1].index(own[-1]) :] if own else ()


@lru_cache(maxsize=4_096)
def site_of(own: tuple[Frame, ...]) -> CallSite:
    if not own:
        return CallSite()
    path = _without_recursion([f for f in own if not f.function.endswith(_INLINE)] or own)
    del path[MAX_DEPTH // 2 : -MAX_DEPTH // 2]
    names = tuple(frame.function for frame in path)
    texts.keep(own[-1].file)
    files = tuple(frame.file for frame in path)
    return CallSite(names, files[-1], path[-1].first_line, source_of(own[-1]), files=files)


def _without_recursion(frames: Sequence[Frame]) -> list[Frame]:
    """A function that is entered again takes the path back to its first entry."""
    path: list[Frame] = []
    for frame in frames:
        functions = [each[:3] for each in path]
        path[functions.index(frame[:3]) if frame[:3] in functions else len(path) :] = [frame]
    return path


def source_of(frame: Frame) -> Source:
    return Source(frame.file, frame.line, frame.column, frame.end_column)
