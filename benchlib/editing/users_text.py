"""Moves edits of a captured source to the user's own files, where it may be a Python string."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from benchlib.explaining.origins import Places
from benchlib.opencl_c.splices import Splice, Splices

_WORD = re.compile(r"\w+|\S")
_WORD_OR_DOUBLED = re.compile(r"\{\{|\}\}|\w+|\S")
_BY_POSITION = re.compile(r"%[-+\d.]*[a-z]|\{(?::[^{}]*)?\}")


class NotFound(Exception):
    """The program makes that text, or its file is no longer as it was."""


def read_exactly(file: str) -> str:
    """Encoding it in the same way gives its bytes back, whatever they are."""
    try:
        return Path(file).read_bytes().decode("utf-8", "surrogateescape")
    except OSError:
        raise NotFound from None


def line_ranges(text: str) -> list[range]:
    """The characters of each line, without its end."""
    return [range(*line.span(1)) for line in re.finditer(r"([^\r\n]*)(?:\r\n?|\n|$)", text)]


class UsersText:
    def __init__(self, source: str, name: str, places: Places) -> None:
        """`name` is the kernel's."""
        self._source, self._places, self._lines = source, places, line_ranges(source)
        self._words, self._file = cache(self._align), cache(_read)
        head = re.search(rf"\bvoid\s+({re.escape(name)})\s*\([^{{;]*(\{{)", source)
        if head is None:
            raise NotFound
        opening = self._line_of(head.start(2))
        self._is_doubled = "{{" in self._theirs(opening)[1] and "{{" not in self._ours(opening)
        self._moved(range(*head.span(1)))  # Or else one template may make several kernels.
        self._breaks_lines = any(map(self._ends_plainly, (opening, opening + 1)))

    def edits(self, edits: Sequence[Splices]) -> dict[str, list[Splices]]:
        """By file."""
        found = defaultdict[str, list[Splices]](list)
        for edit in edits:
            moved = list(map(self._splice, edit))
            for file in {file for file, _ in moved}:
                found[file].append(tuple(splice for its, splice in moved if its == file))
        return found

    def _splice(self, splice: Splice) -> tuple[str, Splice]:
        file, old = self._moved(splice.old)
        text, new = self._file(file)[0], list[str | range]()
        for piece in splice.new:
            if isinstance(piece, str):
                piece = re.sub(r"[{}]", r"\g<0>\g<0>", piece) if self._is_doubled else piece
                piece = piece if self._breaks_lines else re.sub(r"\n\s*", " ", piece)
                new.append(piece.replace("\n", "\r\n") if "\r\n" in text else piece)
            elif (copied := self._moved(piece))[0] == file:
                new.append(copied[1])
            else:
                raise NotFound
        like = splice.like and self._moved(range(splice.like, splice.like))[1].start
        return file, Splice(old, tuple(new), like)

    def _moved(self, part: range) -> tuple[str, range]:
        """Its first and last words must be in their text. An empty part lies beside a word."""
        text = self._source[part.start : part.stop]
        if not text:
            is_before = self._source[part.start : part.start + 1].isidentifier()
            file, word = self._word_at(part.start - (not is_before))
            return file, range(word.start, word.start) if is_before else range(word.stop, word.stop)
        (file, first), (same, last) = self._word_at(part.start), self._word_at(part.stop - 1)
        if file != same or last.stop <= first.start:
            raise NotFound
        theirs = self._file(file)[0][first.start : last.stop]
        if _BY_POSITION.findall(theirs) != _BY_POSITION.findall(text):
            raise NotFound  # With one more or one fewer, Python could not fill them in.
        return file, range(first.start, last.stop)

    def _word_at(self, at: int) -> tuple[str, range]:
        line = self._line_of(at)
        for ours, theirs in self._words(line):
            if at - self._lines[line].start in ours:
                return self._theirs(line)[0], theirs
        raise NotFound

    def _align(self, line: int) -> list[tuple[range, range]]:
        """Each word that both have: its place in our line, and in their file."""
        _, text, start = self._theirs(line)
        ours = list(_WORD.finditer(self._ours(line)))
        theirs = list((_WORD_OR_DOUBLED if self._is_doubled else _WORD).finditer(text))
        spelled = [word[0][0] if word[0] in ("{{", "}}") else word[0] for word in theirs]
        matcher = SequenceMatcher(None, [word[0] for word in ours], spelled, autojunk=False)
        return [
            (range(*ours[a + n].span()), range(*(start + at for at in theirs[b + n].span())))
            for a, b, size in matcher.get_matching_blocks()
            for n in range(size)
        ]

    def _ends_plainly(self, line: int) -> bool:
        """Whether it ends their line too, as in a file of its own or between triple quotes."""
        last = self._ours(line).rstrip()[-1:] if line < len(self._lines) else ""
        return bool(last) and self._theirs(line)[1].rstrip().endswith(last)

    def _line_of(self, at: int) -> int:
        return self._source.count("\n", 0, at)

    def _ours(self, line: int) -> str:
        return self._source[self._lines[line].start : self._lines[line].stop]

    def _theirs(self, line: int) -> tuple[str, str, int]:
        """The file, the line's text and its place there."""
        place = self._places.of(line + 1)
        text, lines = self._file(place.file) if os.path.isabs(place.file) else ("", [])
        if place.line > len(lines):
            raise NotFound
        there = lines[place.line - 1]
        return place.file, text[there.start : there.stop], there.start


def _read(file: str) -> tuple[str, list[range]]:
    return (text := read_exactly(file)), line_ranges(text)
