"""Places in the user's code, and in the libraries that it calls."""

from __future__ import annotations

import attrs


@attrs.frozen(order=True, cache_hash=True)
class Source:
    """Where a block was entered or a command enqueued. Lines and columns count from 1."""

    file: str
    line: int
    column: int = 1
    end_column: int = 1
    """Inclusive. Both columns are 1 where Python does not record them."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@attrs.frozen(order=True, cache_hash=True)
class LibraryLine:
    """Where a library stood, on behalf of a line of the user's."""

    library: str
    """Its top-level package, such as "tinygrad" or "pyopencl"."""
    function: str
    file: str
    line: int


def blurred(at: LibraryLine | None) -> LibraryLine | None:
    """Only the library's name, to save room. The places in pyopencl are few, and stay."""
    return at if at is None or at.library == "pyopencl" else LibraryLine(at.library, "", "", 0)


def whole_line(source: Source | None) -> Source | None:
    """Without its columns, since two calls on one line are one place to a reader."""
    return source and Source(source.file, source.line)
