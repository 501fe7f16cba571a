"""Changes a source as text, and so keeps its comments, macros and layout."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple


class Splice(NamedTuple):
    """Replaces some characters."""

    old: range
    new: tuple[str | range, ...]
    """A range copies those characters of the source."""
    like: int = 0
    """New lines get the indentation of the line that has this character."""


Splices = tuple[Splice, ...]
"""Those of one edit."""


def insertion(at: int, *new: str | range, like: int = 0) -> Splice:
    return Splice(range(at, at), new, like)


def spliced(text: str, edits: Sequence[Splices], part: range | None = None) -> str:
    """What an edit copies is changed by the other edits. What it replaces is lost to them."""
    part = range(len(text)) if part is None else part
    pieces, at = [], part.start
    owned = [(splice, edit) for edit in edits for splice in edit]
    owned.sort(key=lambda pair: (pair[0].old.start, bool(pair[0].old), -pair[0].old.stop))
    for (old, new, like), edit in owned:
        if at <= old.start and old.stop <= part.stop:
            others, indent = [each for each in edits if each is not edit], _indent(text, like)
            pieces.append(text[at : old.start])
            for piece in new:
                if isinstance(piece, range):
                    pieces.append(spliced(text, others, piece))
                else:
                    pieces.append(re.sub(r"\n(?!\r?\n)", f"\n{indent}", piece))
            at = old.stop
    return "".join([*pieces, text[at : part.stop]])


def _indent(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line.removesuffix(line.lstrip(" \t"))
