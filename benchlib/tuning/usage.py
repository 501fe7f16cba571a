"""What holds for every launch of a kernel in a run, and so what an edit may count on.

It comes from a few launches: the tap is shown each one that is the first to break any of it.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from math import gcd
from pathlib import Path
from typing import NamedTuple

from benchlib.tuning.launch import Size

_FILE = "usage"


class Usage(NamedTuple):
    """Of all kernels of one name, in all builds and processes."""

    values: tuple[str | None, ...]
    """For each parameter, the bytes in hex that it always gets, if it is such a scalar."""
    is_alone: tuple[bool, ...]
    """For each parameter, that no other ever gets the same buffer, or a part of its parent."""
    common_size: Size
    """For each axis, the largest side that divides all global sizes. Empty if the axes differ."""
    local_size: Size | None
    """Empty if it varies."""
    has_offset: bool

    def merged(self, other: Usage) -> Usage:
        values = zip(self.values, other.values, strict=False)
        sides = self.common_size, other.common_size
        return Usage(
            tuple(ours if ours == theirs else None for ours, theirs in values),
            tuple(map(all, zip(self.is_alone, other.is_alone, strict=False))),
            tuple(map(gcd, *sides)) if len(sides[0]) == len(sides[1]) else (),
            self.local_size if self.local_size == other.local_size else (),
            self.has_offset or other.has_offset,
        )


UNKNOWN = Usage((), (), (), (), True)
"""Of a kernel whose launches may not all be seen: nothing is known to hold, for any parameter."""


def of_launch(
    arguments: Sequence[tuple[str | None, bytes, int]], whole: Size, local: Size | None, moved: bool
) -> Usage:
    """Each argument is its kind, its bytes and the number of its buffer."""
    buffers = [number for kind, _, number in arguments if kind == "memory"]
    are_known = all(kind not in (None, "svm") for kind, _, _ in arguments)
    return Usage(
        tuple(value.hex() if kind == "value" else None for kind, value, _ in arguments),
        tuple(are_known and buffers.count(number) <= 1 for _, _, number in arguments),
        whole,
        local,
        moved,
    )


class Noted:
    """In one process of the program. What is new is written at once, since it may crash."""

    def __init__(self, notes: Path) -> None:
        self._file, self._known = notes / _FILE, dict[str, Usage]()

    def add(self, name: str, usage: Usage) -> None:
        if (known := self._known.get(name)) != (usage := usage.merged(known or usage)):
            self._known[name] = usage
            with suppress(FileNotFoundError), open(self._file, "a", encoding="ascii") as file:
                file.write(json.dumps([name, *usage]) + "\n")


def read(notes: Path) -> dict[str, Usage]:
    found: dict[str, Usage] = {}
    for line in (notes / _FILE).read_bytes().splitlines() if (notes / _FILE).exists() else ():
        name, *fields = json.loads(line)
        usage = Usage._make(tuple(each) if isinstance(each, list) else each for each in fields)
        found[name] = usage.merged(found.get(name, usage))
    return found
