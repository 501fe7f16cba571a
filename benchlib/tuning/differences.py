"""How two results of a kernel differ, and what type their elements have."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

ROUNDING = 1e-4
"""A relative difference below this may come from the order of floating-point operations."""
FLOATS = ("d", "f", "e")

_CODES = {"double": "d", "float": "f", "half": "e", "ulong": "Q", "long": "q", "uint": "I"}
_CODES |= {"int": "i", "ushort": "H", "short": "h", "uchar": "B", "char": "b"}
_TYPE = re.compile(rf"c?({'|'.join(_CODES)})\d*(_t)?")


class Difference(NamedTuple):
    relative: float
    """The largest of any one element. Infinite unless they are floats."""
    text: str

    def __str__(self) -> str:
        return self.text


def of_element(name: str, code: str, got: bytes, expected: bytes, relative: float) -> Difference:
    """`code` is the element's type, as `struct` spells it."""
    digits = {"d": "", "f": ".9g", "e": ".5g"}.get(code, "d")
    new, old = (format(struct.unpack(code, each)[0], digits) for each in (got, expected))
    if new == old:
        return Difference(relative, f"{name} is a NaN with other bits")
    size = f", a relative difference of {relative:.2g}" if 1e-30 < relative < 0.1 else ""
    return Difference(relative, f"{name} is {new} instead of {old}{size}")


def element_code(type_name: str, source: str) -> str | None:
    """The `struct` code of the numbers in a type, through typedefs and structs of one kind."""
    names = {type_name}
    for _ in range(5):
        bare = {re.sub(r"unsigned\s+", "u", name).strip("* ") for name in names}
        known = {name: found[1] for name in bare if (found := _TYPE.fullmatch(name))}
        if bare == known.keys():
            codes = {_CODES[each] for each in known.values()}
            return codes.pop() if len(codes) == 1 else None
        names = {*known}.union(*(_parts(name, source) for name in bare - known.keys()))
    return None


def _parts(name: str, source: str) -> list[str]:
    """The types that this one is defined by, or else itself."""
    tag = re.escape(name.removeprefix("struct "))
    aliases = re.findall(rf"\btypedef\s+([\w ]+?)\s+{tag}\s*;", source)
    structs = rf"\bstruct\s+{tag}\s*\{{([^{{}}]*)\}}|\bstruct\s*\w*\s*\{{([^{{}}]*)\}}\s*{tag}\s*;"
    bodies = re.sub(r"//.*|/\*.*?\*/", "", "".join(map("".join, re.findall(structs, source))))
    return [*aliases, *re.findall(r"((?:unsigned\s+)?\w+)[^;]*;", bodies)] or [name]
