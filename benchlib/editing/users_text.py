"""Moves edits of a captured source to the user's own files, where it may be a Python string."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from benchlib.explaining.origins import Places
from benchlib.opencl_c.splices import Splice, Splices

_WORD = re.compile(r"\w+|\S")
_THEIR_WORD = re.compile(r"\{\{|\}\}|%%|%\(\w+\)[\d.]*[a-z]|\$?\{[^{};\s]+\}|\$?\w+|\S")
"""A doubled sign is one word, and so is a placeholder."""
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
    """It raises `NotFound`."""

    def __init__(self, source: str, name: str, places: Places) -> None:
        """`name` is the kernel's."""
        self._source, self._places, self._lines = source, places, line_ranges(source)
        code = _uncommented(source)
        head = re.search(rf"\bvoid\s[^{{;]*?\b({re.escape(name)})\s*\([^{{;]*(\{{)", code)
        if not head or not places.is_sole((opening := self._line_of(head.start(2))) + 1):
            raise NotFound
        self.file, self._shift = places.of(opening + 1).file, places.of(opening + 1).line - opening
        self._text = read_exactly(self.file)
        self._their_lines = line_ranges(self._text)
        # One template may make several kernels, and one launch may serve several of one name.
        definition = rf"\bvoid\s+{re.escape(name)}\s*\([^{{;]*\{{"
        namesakes = re.findall(definition, _uncommented(self._text))[1:]
        if namesakes or self._placeholders(range(*head.span(1))):
            raise NotFound

        self._is_one_piece = not self.file.endswith(".py")
        """As a string in triple quotes is too, which has a bare line break after the head."""
        if gap := re.compile(r"(?<=\S)[ \t]*\n\s*(?=\S)").search(source, head.end()):
            with suppress(NotFound):
                start, stop = self._end(gap.start()), self._start(gap.end())
                self._is_one_piece |= self._text[start:stop].isspace()

    def moved(self, edit: Splices) -> Splices:
        """The same edit, of `file`. It may lose no placeholder, or other values would be lost."""
        copies = [piece for splice in edit for piece in splice.new if isinstance(piece, range)]
        copied = set().union(*map(self._placeholders, copies))
        if any(self._placeholders(splice.old) - copied for splice in edit):
            raise NotFound
        if copied and not self._is_one_piece:  # The next piece may be no template.
            raise NotFound
        return tuple(map(self._splice, edit))

    def _splice(self, splice: Splice) -> Splice:
        old, new = self._moved(splice.old), list[str | range]()
        is_doubled = self._text.endswith("}}", 0, old.start)
        is_doubled &= not self._source.endswith("}}", 0, splice.old.start)
        ending = (
            "\r\n" if self._text.startswith("\r\n", self._theirs(splice.old.start).stop) else "\n"
        )
        for piece in splice.new:
            if isinstance(piece, str):
                piece = re.sub(r"[{}]", r"\g<0>\g<0>", piece) if is_doubled else piece
                piece = piece if self._is_one_piece else re.sub(r"\n\s*", " ", piece)
            new.append(
                piece.replace("\n", ending) if isinstance(piece, str) else self._moved(piece)
            )
        return Splice(old, tuple(new), splice.like and self._start(splice.like))

    def _placeholders(self, part: range) -> set[str]:
        """The words that only their text has."""
        moved = self._moved(part)
        ours, theirs = self._source[part.start : part.stop], self._text[moved.start : moved.stop]
        if _BY_POSITION.findall(theirs) != _BY_POSITION.findall(ours):
            raise NotFound  # With one more or one fewer, Python could not fill them in.
        words = _THEIR_WORD.findall(re.sub(r"""\\n|["']""", " ", theirs))
        named = {word for word in words if re.search("[a-zA-Z0-9]", word)}
        return named - {*_THEIR_WORD.findall(ours)}

    def _moved(self, part: range) -> range:
        """An empty part lies at the start of a name, or else at the end of a word."""
        if part:
            return range(self._start(part.start), self._end(part.stop))
        is_before = self._source[part.start : part.start + 1].isidentifier()
        at = self._start(part.start) if is_before else self._end(part.start)
        return range(at, at)

    def _start(self, at: int) -> int:
        return _only(theirs.start for ours, theirs in self._aligned(at) if ours.start == at)

    def _end(self, at: int) -> int:
        return _only(theirs.stop for ours, theirs in self._aligned(at) if ours.stop == at)

    def _aligned(self, at: int) -> Iterator[tuple[range, range]]:
        """The places of each word of that line in both texts, and of each placeholder's value."""
        here, there = self._lines[self._line_of(at)], self._theirs(at)
        ours = list(_WORD.finditer(self._source, here.start, here.stop))
        is_doubled = not re.search(r"\{\{|\}\}", self._source[here.start : here.stop])
        theirs = list(
            (_THEIR_WORD if is_doubled else _WORD).finditer(self._text, there.start, there.stop)
        )
        spelled = [word[0][0] if word[0] in ("{{", "}}", "%%") else word[0] for word in theirs]
        matcher = SequenceMatcher(None, [word[0] for word in ours], spelled, autojunk=False)
        for kind, a, a_stop, b, b_stop in matcher.get_opcodes():
            if kind == "equal":
                pairs = zip(ours[a:a_stop], theirs[b:b_stop], strict=True)
                yield from ((range(*our.span()), range(*their.span())) for our, their in pairs)
            elif kind == "replace" and b_stop == b + 1:
                yield range(ours[a].start(), ours[a_stop - 1].end()), range(*theirs[b].span())

    def _line_of(self, at: int) -> int:
        return self._source.count("\n", 0, at)

    def _theirs(self, at: int) -> range:
        """The line of that character. A piece from elsewhere may go into other kernels too."""
        place = self._places.of((line := self._line_of(at)) + 1)
        is_apart = self.file.endswith(".py") and place.line - line != self._shift
        if place.file != self.file or is_apart or place.line > len(self._their_lines):
            raise NotFound
        return self._their_lines[place.line - 1]


def _uncommented(text: str) -> str:
    return re.sub(r"//.*|/\*[\s\S]*?\*/", lambda comment: " " * len(comment[0]), text)


def _only(places: Iterator[int]) -> int:
    for place in places:
        return place
    raise NotFound
