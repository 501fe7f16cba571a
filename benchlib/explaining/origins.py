"""Finds the user's own file and line for each line of a captured source.

OpenCL gets only a text. So it is compared with the files that the program read or ran.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

import attrs

from benchlib.formats.schema import from_json, to_json
from benchlib.model.errors import FormatError
from benchlib.model.optional import optional
from benchlib.model.source import Source
from benchlib.peers import untrusted
from benchlib.tuning import launch
from benchlib.tuning.launch import KERNEL, ORIGINAL, ORIGINS

MAX_BYTES = 2_000_000
LEAST_CHARACTERS = 24
"""Fewer equal ones in a row may be chance."""
LEAST_SEED, MOST_SEEDS = 8, 20

_IGNORED = re.compile(r"""[\s{}"'\\\x80-\U0010ffff]+""")
"""What differs between a kernel and a Python string that holds it, in any encoding."""
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[\d.]*[a-z]|\$?\{[^{};]+\}|\$\w+|\b[A-Z][A-Z_]{2,}\b")


@attrs.frozen
class _Block:
    """Lines that follow each other in both."""

    first: int
    length: int
    file: str
    line: int
    is_shared: bool = optional(False)
    """Those lines of the file may make other sources too, or this one may come from others."""

    def overlaps(self, other: _Block) -> bool:
        stop = min(self.line + self.length, other.line + other.length)
        return self.file == other.file and max(self.line, other.line) < stop


@attrs.frozen
class _Origins:
    blocks: tuple[_Block, ...]


def note(folder: Path, files: Sequence[str], sources: Iterable[str] = ()) -> None:
    """Writes down where the folder's source came from. Of equal files, the first wins.

    `sources` are those that the program has built.
    """
    if not (folder / ORIGINAL).exists():
        return
    texts = {os.path.realpath(file): _Text(file) for file in files}
    found = _blocks(source := launch.read_text(folder / ORIGINAL), texts.values())
    sources = (each for each in sources if each.split() != source.split())
    others = [block for each in sources for block in _taken(_blocks(each, texts.values()))]
    ties = Counter((score, block.first, block.length) for score, block in found)
    blocks = tuple(
        attrs.evolve(
            block,
            is_shared=ties[score, block.first, block.length] > 1
            or any(map(block.overlaps, others)),
        )
        for score, block in found
    )
    launch.write_json(folder / ORIGINS, to_json(_Origins, _Origins(blocks)))


def _blocks(source: str, texts: Iterable[_Text]) -> list[tuple[int, _Block]]:
    """With their scores, the best first."""
    wanted = list(map(_key, source.split("\n")))
    return sorted((each for text in texts for each in text.blocks(wanted)), key=lambda s: -s[0])


def _taken(found: list[tuple[int, _Block]]) -> Iterator[_Block]:
    """Those that are the best for most of their lines."""
    covered = set[int]()
    for _, block in found:
        lines = {*range(block.first, block.first + block.length)}
        if 2 * len(lines - covered) > block.length:
            yield block
        covered |= lines


def _key(line: str) -> str:
    return _IGNORED.sub("", line.replace("\\n", "").replace("%%", "%"))


def _readings(line: str) -> list[str]:
    """A Python string may begin or end in it."""
    return list(dict.fromkeys([line, *re.split("[\"']+", line)]))


class _Text:
    def __init__(self, file: str) -> None:
        self._file, self._lines, self._places = file, list[str](), defaultdict[str, list[int]](list)
        with suppress(OSError, FormatError):
            if os.path.isfile(file) and os.path.getsize(file) <= MAX_BYTES:
                self._lines = launch.read_text(Path(file)).split("\n")
        for number, line in enumerate(self._lines):
            for key in {*map(_key, _readings(line))}:
                self._places[key].append(number)

    def blocks(self, wanted: list[str]) -> Iterator[tuple[int, _Block]]:
        """Each grows from an equal line, over those that fit. It comes with its score."""
        there, done = self._lines, set[tuple[int, int]]()
        for seed, key in enumerate(wanted):
            for place in self._places.get(key, [])[:MOST_SEEDS] if len(key) >= LEAST_SEED else ():
                if (seed, shift := place - seed) not in done:
                    ahead = _fitting(wanted, there, shift, range(seed, len(wanted)))
                    scores = _fitting(wanted, there, shift, range(seed - 1, -1, -1)) | ahead
                    done.update((line, shift) for line in scores)
                    if (score := sum(scores.values())) >= LEAST_CHARACTERS:
                        first = min(scores) + 1
                        yield score, _Block(first, len(scores), self._file, first + shift)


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
        block = self._block_of(line)
        return (
            Source(block.file, block.line + line - block.first) if block else Source(KERNEL, line)
        )

    def is_sole(self, line: int) -> bool:
        """Whether an edit of its origin would change this source, and no other."""
        return bool((block := self._block_of(line)) and not block.is_shared)

    def _block_of(self, line: int) -> _Block | None:
        return next((each for each in self._blocks if 0 <= line - each.first < each.length), None)
