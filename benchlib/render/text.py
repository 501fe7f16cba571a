"""Users' names as harmless text, in columns that line up on a terminal."""

from __future__ import annotations

import os
import re
import unicodedata
from contextlib import suppress
from typing import TextIO

from benchlib.model.source import Source
from benchlib.runtime import windows
from benchlib.runtime.portable import writing_to_pipe

_ASCII = str.maketrans(
    {"→": "->", "µ": "u", "·": "|", "…": "...", "≥": ">=", "×": "x", "−": "-", "±": "+-"}
    | {"├": "|", "└": "`", "│": "|", "─": "-"}
    | dict(zip("▁▂▃▄▅▆▇█", "_.:-=+*#", strict=True))
)
_OF_UNKNOWN_WIDTH = re.compile(f"[^\0-\x7f{''.join(map(chr, _ASCII))}]")
"""Any character but ASCII's and our own symbols, which fill one cell each."""
_JOINERS = "\u200c\u200d"  # Persian, Indic scripts and emoji need them.


def visible(name: str) -> str:
    """`name` with control characters, bidi overrides and lone surrogates spelled as escapes."""
    if name.isprintable():
        return name
    return "".join(c if c.isprintable() or c in _JOINERS else repr(c)[1:-1] for c in name)


def encodable(text: str, encoding: str | None) -> str:
    """`text` as a stream in this encoding can take it: our symbols in ASCII, the rest escaped."""
    if encoding is None:
        return text
    if windows.IS_WINDOWS and encoding.startswith("cp"):  # A pipe's reader assumes another page.
        text = text.translate(_ASCII)
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text


def width(text: str) -> int:
    """How many terminal cells `text` fills."""
    return sum(map(_cells, text)) if _OF_UNKNOWN_WIDTH.search(text) else len(text)


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def pad(text: str, cells: int, *, right: bool = False) -> str:
    padding = " " * (cells - width(text))
    return padding + text if right else text + padding


def wrap(text: str, cells: int, indent: str = "  ") -> list[str]:
    """`text` in lines of at most `cells`, broken at spaces where it has them."""
    lines: list[str] = []
    while width(text) > cells:
        used = end = 0
        while (used := used + _cells(text[end])) <= cells:
            end += 1
        space = text.rfind(" ", len(indent) + 1, end + 1)
        end = space if space > 0 else max(end, len(indent) + 1)
        lines.append(text[:end])
        text = indent + text[end:].lstrip(" ")
    return [*lines, text]


def takes_escapes(file: TextIO) -> bool:
    """Whether it is a terminal that obeys escape sequences."""
    is_terminal = hasattr(file, "isatty") and file.isatty()
    with suppress(OSError, ValueError, AttributeError):  # It may have no descriptor, as in IDLE.
        if is_terminal and windows.IS_WINDOWS:
            return windows.allow_escapes(file.fileno())
    return is_terminal


def emit(text: str, file: TextIO) -> None:
    """Write `text` and a newline, whatever the stream's encoding."""
    with writing_to_pipe():
        file.write(encodable(text, getattr(file, "encoding", None)) + "\n")
        if hasattr(file, "flush"):
            file.flush()


def place(source: Source) -> str:
    """A short `file:line` for a sentence or a column."""
    return visible(f"{os.path.basename(source.file)}:{source.line}")
