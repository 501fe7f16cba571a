"""Moves edits of a captured source to the user's own files, where it may be a Python string."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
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
        if not (
            head := re.search(rf"\bvoid\s[^{{;]*?\b({re.escape(name)})\s*\([^{{;]*\{{", source)
        ):
            raise NotFound
        opening = self._line_of(head.end() - 1)
        self.file, self._shift = places.of(opening + 1).file, places.of(opening + 1).line - opening
        if not os.path.isabs(self.file):
            raise NotFound
        self._text = read_exactly(self.file)
        self._their_lines, here = line_ranges(self._text), self._lines[opening]
        ours, there = source[here.start : here.stop].rstrip(), self._theirs(opening)
        theirs = self._text[there.start : there.stop].rstrip()
        self._is_doubled = "{{" in theirs and "{{" not in ours
        self._breaks_lines = theirs.endswith(ours[-1])
        """As a file of its own does, or a string in triple quotes."""
        self._moved(range(*head.span(1)))  # Or else one template may make several kernels.

    def moved(self, edit: Splices) -> Splices:
        """The same edit, of `file`."""
        return tuple(
            Splice(self._moved(old), tuple(map(self._piece, new)), like and self._beside(like))
            for old, new, like in edit
        )

    def _piece(self, piece: str | range) -> str | range:
        if isinstance(piece, range):
            return self._moved(piece)
        piece = re.sub(r"[{}]", r"\g<0>\g<0>", piece) if self._is_doubled else piece
        piece = piece if self._breaks_lines else re.sub(r"\n\s*", " ", piece)
        return piece.replace("\n", "\r\n") if "\r\n" in self._text else piece

    def _moved(self, part: range) -> range:
        """Its first and last words must be in their text."""
        if not part:
            return range(at := self._beside(part.start), at)
        start, stop = self._word_at(part.start).start, self._word_at(part.stop - 1).stop
        ours, theirs = self._source[part.start : part.stop], self._text[start:stop]
        if not theirs or _BY_POSITION.findall(theirs) != _BY_POSITION.findall(ours):
            raise NotFound  # With one more or one fewer, Python could not fill them in.
        return range(start, stop)

    def _beside(self, at: int) -> int:
        """It is the start of a name, or else the end of a word."""
        is_before = self._source[at : at + 1].isidentifier()
        return self._word_at(at).start if is_before else self._word_at(at - 1).stop

    def _word_at(self, at: int) -> range:
        line = self._line_of(at)
        for ours, theirs in self._aligned(line):
            if at in ours:
                return theirs
        raise NotFound

    def _aligned(self, line: int) -> Iterator[tuple[range, range]]:
        """The places of each word that both lines have."""
        here, there = self._lines[line], self._theirs(line)
        ours = list(_WORD.finditer(self._source, here.start, here.stop))
        pattern = _WORD_OR_DOUBLED if self._is_doubled else _WORD
        theirs = list(pattern.finditer(self._text, there.start, there.stop))
        spelled = [word[0][0] if word[0] in ("{{", "}}") else word[0] for word in theirs]
        matcher = SequenceMatcher(None, [word[0] for word in ours], spelled, autojunk=False)
        for a, b, size in matcher.get_matching_blocks():
            yield from (
                (range(*ours[a + n].span()), range(*theirs[b + n].span())) for n in range(size)
            )

    def _line_of(self, at: int) -> int:
        return self._source.count("\n", 0, at)

    def _theirs(self, line: int) -> range:
        """A piece from elsewhere may go into other kernels too, and so is not found."""
        place = self._places.of(line + 1)
        is_apart = self.file.endswith(".py") and place.line - line != self._shift
        if place.file != self.file or is_apart or place.line > len(self._their_lines):
            raise NotFound
        return self._their_lines[place.line - 1]
