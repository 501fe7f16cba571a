"""Where in a library a stack of frames stands, below the user's own line."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from benchlib.model.source import LibraryLine, blurred
from benchlib.runtime.provenance import LIBRARY, Frame, is_invoker, origin, package_of


class Libraries(NamedTuple):
    """The places of an `Inside`, which explains them."""

    library: LibraryLine | None = None
    pyopencl: LibraryLine | None = None
    innermost: LibraryLine | None = None

    def blurred(self) -> Libraries:
        return Libraries(*map(blurred, self))


def libraries(frames: Sequence[Frame]) -> Libraries:
    """Of the frames that the user's line has led to, outermost first."""
    library = entry = None
    for frame in frames:
        package = package_of(frame.file)
        if package == "pyopencl":  # What it calls in turn works for it, not for the user.
            launches = is_invoker(frame.file) or frame.function.endswith("kernel_call")  # In 2024.
            entry = None if launches else frame._replace(line=frame.first_line)
            break
        if origin(frame.file) == LIBRARY and package != "pytools":  # pyopencl's decorators.
            library = library if library and _only_passes_on(frame) else frame
    return Libraries(*map(_line, (library, entry, frames[-1] if frames else None)))


def _only_passes_on(frame: Frame) -> bool:
    """Such as the one function through which tinygrad makes all its calls to C."""
    return frame.function.rpartition(".")[2] in ("wrapper", "wrapped", "inner", "<lambda>")


def _line(frame: Frame | None) -> LibraryLine | None:
    return frame and LibraryLine(package_of(frame.file), frame.function, frame.file, frame.line)
