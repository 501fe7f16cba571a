"""Tells whether sources differ only in numbers that could be arguments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from hashlib import blake2b

from benchlib.opencl_c.tokens import lines
from benchlib.opencl_c.types import builtin

_CONDITIONS = (["#", "if"], ["#", "elif"], ["#", "pragma"])
_CONDITION = re.compile(r"#\s*(?:el)?if\b(.*)")
_DEFINITION = re.compile(r"#\s*define\s+(\w+)(.*)")
_OPTION = re.compile(r"-D\s*(\w+)(.*?)(?=\s-[a-zA-Z]|$)")


def template(text: str) -> str:
    """A digest of a source, or of build options, without such numbers."""
    words = (word for line in lines(text, "") for word in _blanked([t.text for t in line]))
    return blake2b(" ".join(words).encode(errors="replace"), digest_size=8).hexdigest()


def deciding(text: str, options: str) -> str:
    """A digest of the macros that an `#if` depends on. Their numbers cannot be arguments."""
    text = re.sub(r"\\\r?\n", "", text)
    others = [*_OPTION.findall(options), *_DEFINITION.findall(text)]
    found, bodies = list[str](), _CONDITION.findall(text)
    while names := set(re.findall(r"\w+", " ".join(bodies))):
        found += (bodies := [body for name, body in others if name in names])
        others = [(name, body) for name, body in others if name not in names]
    return blake2b("\n".join(found).encode(errors="replace"), digest_size=8).hexdigest()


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
