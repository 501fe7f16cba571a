"""Lays out tables and sentences for a stream of some width and encoding, never cutting a name."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from typing import NamedTuple, TextIO

import attrs

from benchlib.render.text import encodable, pad, takes_escapes, width, wrap

MIN_NAME_CELLS = 12
"""What a table leaves for its names, however wide its figures are."""
BOLD, DIM, _PLAIN = "\x1b[1m", "\x1b[2m", "\x1b[0m"
_UNBROKEN = re.compile(r"`[^`]+`|\d ([nµum]?s|[kMGT]?B)\b")


class SheetLine(NamedTuple):
    name: str
    cells: Sequence[str]
    branch: str = ""
    """The lines of the tree that lead to its name."""
    trunk: str = "  "
    """Those that pass by the further lines of a long name."""
    style: str = ""
    below: str | None = None
    """A further line, which is cut to the width."""
    notes: Sequence[str] = ()
    """And others, which are not."""


@attrs.frozen
class Sheet:
    """A stream's width, encoding and colour.

    Text is made encodable before it is measured, since "→" is one cell and "->" two.
    """

    width: int = 80
    encoding: str | None = None
    color: bool = False

    @classmethod
    def suiting(cls, file: TextIO, width: int | None = None, color: bool | None = None) -> Sheet:
        terminal = hasattr(file, "isatty") and file.isatty()
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        if width is None:
            width = _terminal_width(file) if terminal else 80
        colored = takes_escapes(file) and not plain if color is None else color
        return cls(max(width, 40), getattr(file, "encoding", None), colored)

    def table(self, rows: Sequence[Sequence[str]]) -> list[str]:
        """Each row is a name and its figures."""
        return self.lay_out([SheetLine(name, cells) for name, *cells in rows])

    def lay_out(self, lines: Sequence[SheetLine]) -> list[str]:
        """A table's text. A long name runs on into blank columns, or else gets lines of its own."""
        columns = [self._aligned(cells) for cells in zip(*(n.cells for n in lines), strict=True)]
        rows = list(map("".join, zip(*columns, strict=True))) or [""] * len(lines)
        room = max(self.width - sum(width(column[0]) for column in columns), MIN_NAME_CELLS)
        names = [self.safe(self._indent(line.branch) + line.name) for line in lines]
        first = max((cells for cells in map(width, names) if cells <= room), default=0)

        text = []
        for line, name, figures in zip(lines, names, rows, strict=True):
            free = first + max(len(figures) - len(figures.lstrip()) - 2, 0)
            if is_long := width(name) > free:
                trunk = self.safe(self._indent(line.trunk))
                above, name = wrap(name, self.width, trunk), trunk[:first]
                text += [self.styled(part.rstrip(), line.style) for part in above]
            if figures.strip() or not is_long:
                last = pad(name, free) + figures[free - first :]
                text.append(self.styled(last.rstrip(), line.style))
            if line.below:
                text.append(self.styled(self._cut(self.safe(f"    {line.below}")), DIM))
            for note in line.notes:
                indent = self.safe(self._indent(line.trunk)).ljust(2) + "  "
                text += wrap(indent + self.safe(note), self.width, indent + "  ")
        return text

    def _aligned(self, column: Sequence[str]) -> list[str]:
        """Its cells at one width, with the gap that goes before them."""
        safe = {cell: self.safe(cell) for cell in set(column)}
        cells = 2 + max(map(width, safe.values()))
        padded = {cell: pad(text, cells, right=True) for cell, text in safe.items()}
        return [padded[cell] for cell in column]

    def sentence(self, text: str) -> list[str]:
        """Wrap a sentence. A figure stays with its unit, and a command to copy stays whole."""

        def tie(match: re.Match[str]) -> str:
            return match[0].replace(" ", "\0") if len(match[0]) < self.width - 4 else match[0]

        tied = wrap(_UNBROKEN.sub(tie, self.safe(text)), self.width)
        return [line.replace("\0", " ") for line in tied]

    def safe(self, text: str) -> str:
        return encodable(text, self.encoding)

    def styled(self, text: str, style: str) -> str:
        return f"{style}{text}{_PLAIN}" if self.color and style else text

    def _cut(self, text: str) -> str:
        return text if width(text) <= self.width else wrap(text, self.width - 4)[0] + " ..."

    def _indent(self, lines: str) -> str:
        most = self.width // 3
        return lines if len(lines) <= most else "…" + lines[-most:]


PLAIN = Sheet()


def _terminal_width(file: TextIO) -> int:
    try:
        return os.get_terminal_size(file.fileno()).columns or 80
    except (OSError, ValueError, AttributeError):
        return shutil.get_terminal_size().columns
