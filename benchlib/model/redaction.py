"""Takes what may be private out of a run: messages, arguments, the machine, folders and code."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import attrs

from benchlib.model.frozen import FrozenDict
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source

WITHHELD = "…"
"""Stands for a program's arguments."""
OPENCL_STATUS = r"cl[A-Z]\w+ failed: [A-Z_]+"
"""How the message of an error of pyopencl's begins."""

_STATUS = re.compile(rf"{OPENCL_STATUS}(, in line \d+)?")
_WITH_COMPILERS_ERROR = re.compile(rf"{OPENCL_STATUS}(, in line \d+: .*)?")
_PROGRAM = re.compile(r"(`benchlib \w+ --kernel \S+ )(?!PROGRAM`).*`", re.DOTALL)
_DIGEST = re.compile("#[0-9a-f]{8}")
_PLAIN = re.compile(r"(int|str|tuple\[int, \.\.\.\])( \| None)?")
_INCLUDED = re.compile(r"""((?<!\S)-I\s*)("[^"]*"|'[^']*'|\S+)""")
_ABSOLUTE = re.compile(r"""(?<=["'])(\w:)?[/\\][^"']+(?=["'])|(?<![^\s=])(\w:)?[/\\]\S+""")


def without_data(snapshot: Snapshot) -> Snapshot:
    """Of exceptions' messages, which can quote data, it keeps only what OpenCL's driver said."""
    return _each_process(snapshot, lambda process: _with_messages(process, _WITH_COMPILERS_ERROR))


def anonymous(snapshot: Snapshot) -> Snapshot:
    """Nor does it keep the compiler's errors, arguments, or names of hosts, jobs and folders."""
    stripped: Snapshot = _without_folders(_each_process(snapshot, _anonymous))
    return stripped


def without_source(snapshot: Snapshot) -> Snapshot:
    """Nor the lines' text. What is left is names, line numbers, build options and figures."""
    return _without_text(anonymous(snapshot))


def _without_text(snapshot: Snapshot) -> Snapshot:
    lines = tuple(attrs.evolve(line, text=None) for line in snapshot.lines)
    return attrs.evolve(snapshot, lines=lines, members=tuple(map(_without_text, snapshot.members)))


def _without_folders(value: Any, field: str = "") -> Any:
    """With the folders in each file's name and in build options disguised, wherever those are."""
    if isinstance(value, str):
        if field == "options":
            value = _INCLUDED.sub(lambda found: found[1] + _disguised(found[2]), value)
            return _ABSOLUTE.sub(lambda found: _disguised(found[0]), value)
        if field in ("file", "files"):
            folder, name = os.path.split(value)
            return os.path.join(_disguised(folder), name)
    elif isinstance(value, dict):
        return type(value)({_without_folders(k): _without_folders(v) for k, v in value.items()})
    elif type(value) is tuple:
        return tuple(_without_folders(item, field) for item in value)
    elif isinstance(value, Source):
        return _source_without_folder(value)
    elif names := _fields_to_search(value.__class__):
        olds = {name: old for name in names if (old := getattr(value, name))}
        news = {name: _without_folders(old, name) for name, old in olds.items()}
        return (
            value if all(news[name] is olds[name] for name in olds) else attrs.evolve(value, **news)
        )
    return value


@lru_cache(maxsize=10_000)
def _source_without_folder(source: Source) -> Source:
    return attrs.evolve(source, file=_without_folders(source.file, "file"))


@cache
def _fields_to_search(cls: type) -> list[str]:
    """A timeline has millions of plain numbers and names, which need no look."""
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return [
        each.name
        for each in fields
        if each.name in ("file", "files", "options") or not _PLAIN.fullmatch(str(each.type))
    ]


def _disguised(name: str) -> str:
    """A stand-in that is equal for equal names, so that runs can still be merged."""
    if not name or _DIGEST.fullmatch(name):
        return name
    return "#" + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]


def _each_process(snapshot: Snapshot, change: Callable[[Process], Process]) -> Snapshot:
    members = tuple(_each_process(member, change) for member in snapshot.members)
    return attrs.evolve(snapshot, processes=tuple(map(change, snapshot.processes)), members=members)


def _with_messages(process: Process, allowed: re.Pattern[str]) -> Process:
    def kept(message: str | None) -> str | None:
        return found[0] if (found := allowed.match(message or "")) else None

    threads = (attrs.evolve(each, error=kept(each.error)) for each in process.failed_threads)
    return attrs.evolve(process, error=kept(process.error), failed_threads=tuple(threads))


def _anonymous(process: Process) -> Process:
    path, *_ = process.argv or ("",)
    script, run = os.path.basename(path), process.run
    argv = (script, WITHHELD)[: len(process.argv)]

    def reworded(change: str) -> str:
        """Advice can give the command line."""
        return _PROGRAM.sub(lambda found: f"{found[1]}{' '.join(argv)}`", change)

    advice = process.advice and [attrs.evolve(a, change=reworded(a.change)) for a in process.advice]
    return attrs.evolve(
        _with_messages(process, _STATUS),
        host=_disguised(process.host),
        argv=argv,
        run=run and attrs.evolve(run, command=" ".join(argv), job=_disguised(run.job)),
        advice=None if advice is None else tuple(advice),
        file_digests=FrozenDict(),
    )
