"""How far two results of a kernel are apart."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from math import inf, isfinite, isnan
from operator import sub
from typing import NamedTuple

ROUNDING = 1e-4
"""A relative difference below this may come from the order of floating-point operations."""
CHUNK_BYTES = 1 << 16
MAX_COMPARED = 1 << 24
"""How many numbers are subtracted, at most. Equal chunks do not count."""

_CODES = {"double": "d", "float": "f", "half": "e", "ulong": "Q", "long": "q", "uint": "I"}
_CODES |= {"int": "i", "ushort": "H", "short": "h", "uchar": "B", "char": "b"}
_TYPE = re.compile(rf"c?({'|'.join(_CODES)})\d*(_t)?")


class Difference(NamedTuple):
    name: str
    """The argument's."""
    largest: float | None
    """None where the type of the elements is unknown."""
    scale: float = 0
    """The largest of the values that were expected there."""
    is_float: bool = False
    partial: bool = False
    """Not all of it was looked at, so there may be a larger one."""

    @property
    def relative(self) -> float:
        return self.largest / self.scale if self.largest and self.scale and self.is_float else inf

    def __str__(self) -> str:
        if self.largest is None:
            return f"{self.name} differs"
        if self.largest == inf:
            return f"{self.name} differs, by a NaN or an infinity"
        spelling = ".3g" if self.is_float else ","
        amount = f"{'at least' if self.partial else 'up to'} {self.largest:{spelling}}"
        return f"{self.name} differs by {amount}, in values up to {self.scale:{spelling}}"


def element_code(type_name: str, source: str) -> str | None:
    """The `struct` code of what a pointer points to, through typedefs that leave no doubt."""
    names = {type_name}
    for _ in range(5):
        types = [_TYPE.fullmatch(re.sub(r"unsigned\s+", "u", name).strip("* ")) for name in names]
        if all(types):
            codes = {_CODES[each[1]] for each in types if each}
            return codes.pop() if len(codes) == 1 else None
        typedef = (
            rf"\btypedef\s+([\w ]+?)\s+(?:{'|'.join(re.escape(n.strip('* ')) for n in names)})\s*;"
        )
        names = set(re.findall(typedef, source))
    return None


def difference(
    name: str, code: str | None, got: bytearray, expected: bytes | bytearray, enough: float = inf
) -> Difference | None:
    """How a result differs, if it does. Comparing stops at a relative difference above `enough`."""
    if got == expected:
        return None
    if code is None or len(got) % (width := struct.calcsize(code)):
        return Difference(name, None)
    found, compared = Difference(name, 0, 0, code in "dfe"), 0
    for start in range(0, len(got), CHUNK_BYTES):
        ours, theirs = got[start : start + CHUNK_BYTES], expected[start : start + CHUNK_BYTES]
        if ours == theirs:
            continue
        if compared >= MAX_COMPARED or (found.largest and found.relative > enough):
            return found._replace(partial=True)
        numbers = struct.Struct(f"{len(ours) // width}{code}")
        largest, scale = _extremes(numbers.unpack(ours), numbers.unpack(theirs))
        found = found._replace(
            largest=max(found.largest or 0, largest), scale=max(found.scale, scale)
        )
        compared += len(ours) // width
    return found if found.largest else None  # Zeros of two signs are equal, and so are two NaNs.


def _extremes(got: Sequence[float], expected: Sequence[float]) -> tuple[float, float]:
    """The largest difference, and the largest finite value that was expected."""
    gaps = list(map(sub, got, expected))
    if not isfinite(sum(gaps)):
        gaps = list(map(_gap, got, expected))
        expected = [0, *filter(isfinite, expected)]
    return max(max(gaps), -min(gaps)), max(max(expected), -min(expected))


def _gap(a: float, b: float) -> float:
    if a == b or (isnan(a) and isnan(b)):
        return 0
    return inf if isnan(a - b) else a - b
