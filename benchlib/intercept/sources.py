"""The sources of the latest programs, by digest, and what has been read from them.

They are read when a snapshot needs it, and never saved. A header counts only if it has not
changed since the first build of its source.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from benchlib.model.effects import Effects
from benchlib.opencl_c.effects import Program
from benchlib.opencl_c.preprocessor import readings
from benchlib.opencl_c.template import digests
from benchlib.runtime.originals import time

MAX_CHARACTERS = 16_000_000

_CACHE_DEFEATER = re.compile(r"\n\n__constant int pyopencl_defeat_cache_\w+ = 0;$")
_MAY_DIFFER = re.compile(r"include|-cl-std=CL[23]|\bstatic\s+(?!inline)")


class Source:
    def __init__(self, text: str, options: str, folder: str, built_ns: int) -> None:
        """`folder` was the current one at the build, and `built_ns` is its date."""
        self.text, self._options = _CACHE_DEFEATER.sub("", text), options
        self.folder, self.built_ns = folder, built_ns
        self.shape, self.template = digests(self.text, options)
        self.effects: dict[str, Effects | None] = {}
        """Of the kernels that have been read."""
        self._headers: set[str] = set()

    def program(self) -> Program:
        return Program(readings(self.text, self._options, self.folder, self._headers))

    def has_same_headers(self) -> bool:
        with suppress(OSError):
            return all(os.stat(path).st_ctime_ns < self.built_ns for path in self._headers.copy())
        return False

    @cached_property
    def seems_repeatable(self) -> bool:
        """Whether another build, with the same headers, is surely as good as the first."""
        if _MAY_DIFFER.search(f"{self._options} {self.text}"):
            return self.program().is_stateless()
        return True


_kept: dict[str, Source] = {}


def keep(digest: str, text: str, options: str, folder: str, built_ns: int) -> Source:
    if (source := _kept.get(digest)) is None:
        source = _kept[digest] = Source(text, options, folder, built_ns)
        while _kept and sum(len(each.text) + 4_000 for each in _kept.values()) > MAX_CHARACTERS:
            del _kept[next(iter(_kept))]
    # Builds may be told out of order. In another folder, its headers may be others.
    source.built_ns = min(source.built_ns, built_ns) if source.folder == folder else 0
    return source


def study(kernels: Iterable[tuple[str, str]], seconds: float) -> None:
    """Read these kernels, each a digest and a name, as far as this much CPU time allows."""
    deadline, programs = time.thread_time() + seconds, dict[str, Program]()
    for digest, name in kernels:
        source = _kept.get(digest)
        if source and name not in source.effects and time.thread_time() < deadline:
            source.effects[name] = programs.setdefault(digest, source.program()).effects(name)


def effects(digest: str | None, kernel: str | None) -> Effects | None:
    source = _kept.get(digest or "")
    return source.effects.get(kernel or "") if source and source.has_same_headers() else None


def may_differ(digest: str) -> bool:
    """Whether a second build of this source can be another program than the first."""
    source = _kept.get(digest)
    return source is not None and not (source.seems_repeatable and source.has_same_headers())
