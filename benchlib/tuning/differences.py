"""How two results of a kernel differ, and what type their elements have."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from benchlib.opencl_c.types import Type, builtin

ROUNDING = 1e-4
"""A relative difference below this may come from the order of floating-point operations."""
FLOATS = ("d", "f", "e")

_CODES = {"double": "d", "float": "f", "half": "e", "ulong": "Q", "long": "q", "uint": "I"}
_CODES |= {"int": "i", "ushort": "H", "short": "h", "uchar": "B", "char": "b"}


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


def element_code(type: Type | str | None) -> str | None:
    """The `struct` code of the numbers in a type, or in what it points to, if they have only one.

    A name is one that a driver gives, which tells only of the types that are built in.
    """
    if isinstance(type, str):
        name = re.sub(r"unsigned\s+", "u", type).strip("* ")
        type = builtin(re.sub(r"c(float|double)_t", r"\1", name))  # pyopencl's complex numbers.
    if type is None or type.kind == "number":
        return type and _CODES.get(type.name.rstrip("0123456789"))
    parts = [type.of] if type.of else (type.members or {}).values()
    # A struct may point to its own kind.
    codes = {None if part.kind == "pointer" else element_code(part) for part in parts}
    return codes.pop() if len(codes) == 1 else None
