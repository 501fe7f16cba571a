"""The call path and the line of the program's own code in a stack of frames."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from benchlib.accounts.libraries import libraries
from benchlib.model.source import LibraryLine, Source
from benchlib.runtime import notebook, texts
from benchlib.runtime.provenance import Frame, program_frames

MAX_DEPTH = 64
MAX_CALLERS = 4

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


@lru_cache(maxsize=4_096)
def calling_lines(frames: tuple[Frame, ...]) -> tuple[Source, ...]:
    """The program's innermost line, and then the few that led to it."""
    return tuple(map(source_of, reversed(program_frames(frames)[-1 - MAX_CALLERS :])))


def forget_cell_numbers() -> None:
    """A cell that is run again keeps its file's name, but gets another number."""
    if notebook.shell():
        for cached in call_site, calling_lines, site_of:
            cached.cache_clear()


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
    files = tuple(notebook.shown_as(frame.file) for frame in path)
    return CallSite(names, files[-1], path[-1].first_line, source_of(own[-1]), files=files)


def _without_recursion(frames: Sequence[Frame]) -> list[Frame]:
    """A function that is entered again takes the path back to its first entry."""
    path: list[Frame] = []
    for frame in frames:
        functions = [each[:3] for each in path]
        path[functions.index(frame[:3]) if frame[:3] in functions else len(path) :] = [frame]
    return path


def source_of(frame: Frame) -> Source:
    return Source(notebook.shown_as(frame.file), frame.line, frame.column, frame.end_column)
