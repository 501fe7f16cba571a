"""The phrases that rules share."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable

from benchlib.analysis.advice.case import Call
from benchlib.model.kinds import DEVICE_COPY, DOWNLOAD, UPLOAD
from benchlib.model.source import LibraryLine, Source, whole_line
from benchlib.model.units import count
from benchlib.runtime.provenance import is_invoker

MAX_NAMED = 3


def listed(names: Iterable[str]) -> str:
    """ "a", "a and b", "a, b and c", and then "a, b, c and 4 more"."""
    named = list(dict.fromkeys(names))
    if len(named) > MAX_NAMED + 1:
        named[MAX_NAMED:] = [f"{len(named) - MAX_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(named[:-1]), *named[-1:]]))


def places(sources: Iterable[Source | None]) -> str:
    lines = filter(None, map(whole_line, sources))
    return listed(f"{os.path.basename(line.file)}:{line.line}" for line in lines)


def at(*sources: Source | None) -> str:
    return f" at {named}" if (named := places(sources)) else ""


def who(*sources: Source | None) -> str:
    """The subject of a sentence."""
    return places(sources) or "The program"


def library_place(line: LibraryLine) -> str:
    """pyopencl's functions are the user's own vocabulary, and need no file."""
    if is_invoker(line.file):
        return "pyopencl's launching of kernels"
    if not line.library:
        return f"{line.function} ({os.path.basename(line.file)}:{line.line})"
    if line.library == "pyopencl" or not line.function:
        return f"{line.library}'s {line.function}" if line.function else line.library
    return f"{line.library}'s {line.function} ({os.path.basename(line.file)}:{line.line})"


def inside(calls: Iterable[Call]) -> str:
    """Says so if a library made most of these calls."""
    for line, _ in Counter(call.within for call in calls).most_common(1):
        if line and line.library != "pyopencl":
            return f", inside {library_place(line)}"
    return ""


def copies(number: int, names: Collection[str]) -> str:
    """ "3 uploads", for commands of these names."""
    name = next(iter(names)) if len(names) == 1 else "transfer"
    return count(
        number,
        {UPLOAD: "upload", DOWNLOAD: "download", DEVICE_COPY: "device transfer"}.get(name, name),
    )


def sizes(numbers: Iterable[int]) -> str:
    return "×".join(f"{number:,}" for number in numbers)
