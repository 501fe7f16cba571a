"""Tells whether sources differ only in numbers that could be arguments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import chain

from benchlib.opencl_c.preprocessor import flags
from benchlib.opencl_c.tokens import Unreadable, lines
from benchlib.opencl_c.types import builtin

_CONDITIONS = (["#", "if"], ["#", "elif"], ["#", "pragma"])


def digests(text: str, options: str) -> tuple[str, str]:
    """Of a source without such numbers: by itself, and as these build options make it."""
    source, defined = _words(text), []
    with suppress(Unreadable):
        defined = _words("".join(f"#define {v}\n" for flag, v in flags(options) if flag == "-D"))
    shape = _digest(map(_blanked, source))
    return shape, _digest([[shape], *map(_blanked, _words(options)), *_deciding(defined + source)])


def _words(text: str) -> list[list[str]]:
    return [[token.text for token in line] for line in lines(text, "")]


def _digest(words: Iterable[Iterable[str]]) -> str:
    return blake2b(" ".join(chain(*words)).encode(errors="replace"), digest_size=8).hexdigest()


def _deciding(source: list[list[str]]) -> Iterator[list[str]]:
    """The macros that a condition depends on. Their numbers cannot be arguments."""
    others = [line[2:] for line in source if line[:2] == ["#", "define"] and line[2:]]
    found = [line for line in source if line[:2] in _CONDITIONS]
    while names := set(chain(*found)):
        yield from (found := [macro for macro in others if macro[0] in names])
        others = [macro for macro in others if macro[0] not in names]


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
