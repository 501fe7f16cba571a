"""Tells different kernels of one name apart: the first is `blur`, and the next `blur#2`."""

from __future__ import annotations

from collections import Counter

from benchlib.intercept.records import ProgramLabel
from benchlib.model.kinds import numbered_kernel
from benchlib.recording.totals import MAX_NAMES
from benchlib.runtime.provenance import program_frames


class KernelNames:
    """The names given so far. Sources that differ only in numbers or options share one.

    A program from a binary may show no source. It goes by the lines that built it.
    """

    def __init__(self) -> None:
        self._names: dict[tuple[str, object], str] = {}
        self._counts: Counter[str] = Counter()

    def name(self, kernel: str, program: ProgramLabel) -> str:
        if program.digest is None:
            return kernel
        if known := self._names.get((kernel, program.digest)):
            return known
        lines = tuple(program_frames(program.built_by))
        own: list[object] = [program.digest, lines, program.shape or ("binary", lines)]
        alike = [program.shape, ("binary", lines)] if program.shape else [lines]
        name = next(filter(None, (self._names.get((kernel, key)) for key in alike)), None)
        if len(self._names) >= MAX_NAMES:
            return name or kernel
        if name is None:
            self._counts[kernel] += 1
            name = numbered_kernel(kernel, self._counts[kernel])
        for key in own:
            self._names.setdefault((kernel, key), name)
        return name
