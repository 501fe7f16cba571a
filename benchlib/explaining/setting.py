"""What the worker's process says of a launch, and what it is given to run."""

from __future__ import annotations

from collections.abc import Hashable
from math import prod
from typing import NamedTuple

import attrs

from benchlib.tuning.launch import Choice, Size


class Given(NamedTuple):
    """One argument."""

    size: int = 0
    """Of a buffer or local memory in bytes, and of an image that of a pixel."""
    value: bytes = b""
    is_buffer: bool = False
    is_shared: bool = False
    """A captured launch passes its memory to another parameter too."""


class Setting(NamedTuple):
    choice: Choice
    source: str
    """With its headers in place. Empty if there is only a binary."""
    options: str
    arguments: tuple[Given, ...]
    group: Size
    """The local size, also where the driver chooses it."""
    offset: Size
    is_gpu: bool
    is_pocl: bool
    compute_units: int
    private_bytes: int
    """Of a work item that the driver keeps in memory. Only a GPU's driver tells."""

    @property
    def items(self) -> int:
        return prod(self.choice.global_size)

    @property
    def groups(self) -> Size:
        """How many there are on each axis."""
        sides = zip(self.choice.global_size, self.group, strict=True)
        return tuple(-(-whole // part) for whole, part in sides)


@attrs.frozen(kw_only=True)
class Rewritten(Choice):
    """A kernel of our own making. Its first parameters are a scratch buffer and a zero."""

    source: str
    scratch_bytes: int = 4_096
    takes: tuple[int, ...] | None = None
    """Which of the launch's arguments follow those two. None for all."""

    @property
    def build(self) -> Hashable:
        return self.source, self.options
