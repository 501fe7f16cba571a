"""Finds the user's own file and line for each line of a captured source.

OpenCL gets only a text. So it is compared with the files that the program read or ran.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

import attrs

from benchlib.formats.schema import from_json, to_json
from benchlib.model.errors import FormatError
from benchlib.model.source import Source
from benchlib.model.sums import grouped
from benchlib.peers import untrusted
from benchlib.tuning import launch
from benchlib.tuning.launch import KERNEL, ORIGINAL, ORIGINS

MAX_BYTES = 2_000_000
LEAST_CHARACTERS = 24
"""Fewer equal ones in a row may be chance."""
LEAST_SEED, MOST_SEEDS = 8, 20

_IGNORED = re.compile(r"""[\s{}"'\\]+""")
"""What differs between a kernel and a Python string that holds it."""
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[\d.]*[a-z]|\$?\{[^{};]+\}|\$\w+")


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
        wanted = list(map(_key, launch.read_text(folder / ORIGINAL).split("\n")))
        found = [scored for file in files for scored in _blocks(wanted, file)]
        blocks = tuple(block for _, block in sorted(found, key=lambda scored: -scored[0]))
        launch.write_json(folder / ORIGINS, to_json(_Origins, _Origins(blocks)))


def _key(line: str) -> str:
    return _IGNORED.sub("", line.replace("\\n", ""))


def _blocks(wanted: list[str], file: str) -> Iterator[tuple[int, _Block]]:
    """Each grows from an equal line, over those that fit. It comes with its score."""
    there: list[str] = []
    with suppress(OSError, FormatError):
        if os.path.isfile(file) and os.path.getsize(file) <= MAX_BYTES:
            there = launch.read_text(Path(file)).split("\n")
    places = grouped(range(len(there)), lambda line: _key(there[line]))
    done = set[tuple[int, int]]()
    for seed, key in enumerate(wanted):
        for place in places.get(key, [])[:MOST_SEEDS] if len(key) >= LEAST_SEED else ():
            if (seed, shift := place - seed) not in done:
                ahead = _fitting(wanted, there, shift, range(seed, len(wanted)))
                scores = _fitting(wanted, there, shift, range(seed - 1, -1, -1)) | ahead
                done.update((line, shift) for line in scores)
                if (score := sum(scores.values())) >= LEAST_CHARACTERS:
                    yield score, _Block(min(scores) + 1, len(scores), file, min(scores) + shift + 1)


def _fitting(wanted: list[str], there: list[str], shift: int, lines: range) -> dict[int, int]:
    """The equal characters of each line, up to the first that no formatting explains."""
    found = {}
    for line in lines:
        if not 0 <= line + shift < len(there):
            break
        parts = list(map(_key, _PLACEHOLDER.split(there[line + shift])))
        if wanted[line] == _key(there[line + shift]):
            found[line] = len(wanted[line])
        elif fnmatchcase(wanted[line], "*".join(map(escape, parts))):
            found[line] = sum(map(len, parts))
        else:
            break
    return found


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
