"""The phrases that rules share."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable

from benchlib.analysis.advisor.case import Call
from benchlib.model.kinds import DEVICE_COPY, DOWNLOAD, UPLOAD
from benchlib.model.source import LibraryLine, Source
from benchlib.model.units import count
from benchlib.runtime.provenance import is_invoker


def listed(names: Iterable[str], most: int = 3, others: str = "more") -> str:
    """As in "a", "a and b", "a, b and c", and then "a, b and 4 more"."""
    named = list(dict.fromkeys(names))
    if len(named) > most:
        named[most - 1 :] = [f"{len(named) - most + 1:,} {others}"]
    return " and ".join(filter(None, [", ".join(named[:-1]), *named[-1:]]))


def kernels(of_programs: Iterable[str]) -> str:
    return listed(name for names in of_programs for name in names.split(", ") if name)


def places(sources: Iterable[Source | None]) -> str:
    return listed((_place(line.file, line.line) for line in sources if line), 2, "other lines")


def _place(file: str, line: int) -> str:
    return f"{os.path.basename(file)}:{line}"


def at(*sources: Source | None) -> str:
    return f" at {named}" if (named := places(sources)) else ""


def who(*sources: Source | None) -> str:
    """The subject of a sentence."""
    return places(sources) or "The program"


def library_place(line: LibraryLine) -> str:
    """A library's function and line. pyopencl's functions are well known, and need no file."""
    if is_invoker(line.file):
        return "pyopencl's launching of kernels"
    name = "'s ".join(filter(None, [line.library, line.function]))
    is_placed = line.function and line.library != "pyopencl"
    return f"{name} at {_place(line.file, line.line)}" if is_placed else name


def inside(calls: Iterable[Call]) -> str:
    """A phrase that names the library which made most of these calls, or else nothing."""
    for line, _ in Counter(call.within for call in calls).most_common(1):
        if line and line.library != "pyopencl":
            return f" (inside {library_place(line)})"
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
