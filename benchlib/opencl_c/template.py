"""Tells whether sources differ only in numbers that could be arguments."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import blake2b

from benchlib.opencl_c.tokens import lines
from benchlib.opencl_c.types import builtin

_CONDITIONS = (["#", "if"], ["#", "elif"], ["#", "pragma"])


def template(text: str) -> str:
    """A digest of a source, or of build options, without such numbers."""
    words = (word for line in lines(text, "") for word in _blanked([t.text for t in line]))
    return blake2b(" ".join(words).encode(errors="replace"), digest_size=8).hexdigest()


def _blanked(line: list[str]) -> Iterator[str]:
    """Numbers in conditions, in attributes and in the sizes of arrays have to stay."""
    stays_until = "\n" if line[:2] in _CONDITIONS else ""
    for at, word in enumerate(line):
        if stays_until:
            stays_until = "" if word == stays_until else stays_until
        elif word == "__attribute__":
            stays_until = ")"
        elif word == "[" and at > 1 and builtin(line[at - 2]):
            stays_until = ";"
        elif _is_number(word):
            word = "0"
        elif word == "-" and _is_number("".join(line[at + 1 : at + 2])):
            continue
        yield word


def _is_number(word: str) -> bool:
    return word.removeprefix(".")[:1].isdigit()
