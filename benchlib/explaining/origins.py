"""Finds the user's own file and line for each line of a captured source.

OpenCL gets only a text. So it is compared with the files that the program read or ran.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape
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
    return _IGNORED.sub("", line.replace("\\n", "").replace("%%", "%"))


def _readings(line: str) -> list[str]:
    """A Python string may begin or end in it."""
    return list(dict.fromkeys([line, *re.split("[\"']+", line)]))


def _blocks(wanted: list[str], file: str) -> Iterator[tuple[int, _Block]]:
    """Each grows from an equal line, over those that fit. It comes with its score."""
    there: list[str] = []
    with suppress(OSError, FormatError):
        if os.path.isfile(file) and os.path.getsize(file) <= MAX_BYTES:
            there = launch.read_text(Path(file)).split("\n")
    places = defaultdict(list)
    for number, text in enumerate(there):
        for key in {*map(_key, _readings(text))}:
            places[key].append(number)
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
        scores = (_equal(wanted[line], each) for each in _readings(there[line + shift]))
        if (score := max(scores)) < 0:
            break
        found[line] = score
    return found


def _equal(key: str, text: str) -> int:
    """So many characters, or -1 if the rest are not placeholders'."""
    if key == _key(text):
        return len(key)
    parts = list(map(_key, _PLACEHOLDER.split(text.replace("%%", "% "))))
    return sum(map(len, parts)) if fnmatchcase(key, "*".join(map(escape, parts))) else -1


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
