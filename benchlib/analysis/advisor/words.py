"""The phrases that rules share."""

from __future__ import annotations

import os
from collections.abc import Iterable
from statistics import median

from benchlib.analysis.compare.kinship import in_order, separate_runs
from benchlib.model.kinds import DEVICE_COPY, DOWNLOAD, UPLOAD
from benchlib.model.redaction import WITHHELD
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import LibraryLine, Source
from benchlib.model.timeline import Command, ObjectCall
from benchlib.model.units import count, scaled
from benchlib.runtime.portable import command_line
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


def inside(line: LibraryLine | None) -> str:
    return f" (inside {library_place(line)})" if line and line.library != "pyopencl" else ""


def copies(number: int, name: str) -> str:
    """As in "3 uploads", for commands of this name."""
    nouns = {UPLOAD: "upload", DOWNLOAD: "download", DEVICE_COPY: "device transfer"}
    return count(number, nouns.get(name, name))


def size(calls: Iterable[Command | ObjectCall]) -> str:
    """The usual size of these transfers or buffers."""
    return scaled(median([call.nbytes or 0 for call in calls]), "B")


def sizes(numbers: Iterable[int]) -> str:
    return "×".join(f"{number:,}" for number in numbers)


def checked(number: int, of: int) -> str:
    return f"(unchanged in the {number:,} of {of:,} checked)"


def swap(but_for: list[str]) -> str:
    """A view, or an argument that was set once, would stay with the old buffer."""
    edit = "swap the two buffers instead, in any views and set_args too"
    return f"{edit}, but for the {' and the '.join(but_for)} time" if but_for else edit


def command(verb: str, kernel: str, snapshot: Snapshot) -> str:
    return f"benchlib {verb} --kernel {command_line([kernel])} {_program(snapshot)}"


def _program(snapshot: Snapshot) -> str:
    """The program's command line, or "PROGRAM" where it is unknown, as under `python -m`."""
    started = {in_order(run)[0].argv for run in separate_runs(snapshot.processes)}
    script, *arguments = (len(started) == 1 and started.pop()) or ("",)
    files = {line.file for line in snapshot.lines}.union(*(call.files for call in snapshot.calls))
    if os.path.basename(script) not in {*map(os.path.basename, files)} - {"__main__.py", ""}:
        return "PROGRAM"
    is_whole = len(" ".join(arguments)) < 30 and arguments != [WITHHELD]
    return command_line([script, *arguments]) if is_whole else f"{script} {WITHHELD}"
