"""Finds the user's own file and line for each line of a captured source.

OpenCL gets only a text. So it is compared with the files that the program read or ran.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

import attrs

from benchlib.formats.schema import from_json, to_json
from benchlib.model.errors import FormatError
from benchlib.model.source import Source
from benchlib.peers import untrusted
from benchlib.tuning import launch
from benchlib.tuning.launch import KERNEL, ORIGINAL, ORIGINS

MAX_BYTES = 2_000_000
LEAST_CHARACTERS = 24
"""Fewer equal ones in a row may be chance."""

_IGNORED = re.compile(r"""[\s{}"'\\]+""")
"""What differs between a kernel and a Python string that holds it."""


@attrs.frozen
class _Block:
    """Lines that follow each other in both."""

    first: int
    length: int
    file: str
    line: int


@attrs.frozen
class _Origins:
    blocks: tuple[_Block, ...]


def note(folder: Path, files: Iterable[str]) -> None:
    """Writes down where the folder's source came from. Of equal files, the first wins."""
    if (folder / ORIGINAL).exists():
        wanted = _keys(launch.read_text(folder / ORIGINAL))
        found = [list(_blocks(wanted, file)) for file in files]
        found.sort(key=lambda blocks: -sum(block.length for block in blocks))
        blocks = tuple(block for each in found for block in each)
        launch.write_json(folder / ORIGINS, to_json(_Origins, _Origins(blocks)))


def _keys(text: str) -> list[str]:
    return [_IGNORED.sub("", line.replace("\\n", "")) for line in text.split("\n")]


def _blocks(wanted: list[str], file: str) -> Iterator[_Block]:
    there: list[str] = []
    with suppress(OSError, FormatError):
        if os.path.isfile(file) and os.path.getsize(file) <= MAX_BYTES:
            there = _keys(launch.read_text(Path(file)))
    if sum(map(len, {*wanted} & {*there})) < LEAST_CHARACTERS:
        return
    runs: list[list[int]] = []
    for first, line, length in SequenceMatcher(None, wanted, there).get_matching_blocks()[:-1]:
        if runs and runs[-1][1] - runs[-1][0] == line - first:  # Values were formatted in between.
            runs[-1][2] = first + length - runs[-1][0]
        else:
            runs.append([first, line, length])
    for first, line, length in runs:
        equal = {*wanted[first : first + length]} & {*there[line : line + length]}
        if sum(map(len, equal)) >= LEAST_CHARACTERS:
            yield _Block(first + 1, length, file, line + 1)


class Places:
    """Of the lines of kernel.cl. Once it is edited, they go by its own numbers."""

    def __init__(self, folder: Path, is_edited: bool) -> None:
        self._blocks: tuple[_Block, ...] = ()
        if not is_edited and (folder / ORIGINS).exists():
            text = launch.read_text(launch.plain_file(folder, ORIGINS))
            with untrusted.reading(folder / ORIGINS):
                self._blocks = from_json(_Origins, untrusted.parse_json(text)).blocks

    def of(self, line: int) -> Source:
        for block in self._blocks:
            if 0 <= line - block.first < block.length:
                return Source(block.file, block.line + line - block.first)
        return Source(KERNEL, line)
