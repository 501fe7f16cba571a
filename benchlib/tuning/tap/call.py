"""A launch as the tap is shown it, by native/tap.c or by wrappers/launches.py."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from benchlib.intercept.layer import read_kernel
from benchlib.tuning.launch import Size


class Tapped(NamedTuple):
    """An argument of a kernel, as it was set."""

    kind: Literal["value", "local", "memory", "sampler", "svm"] | None
    """None if it was not seen to be set. A null pointer is "local" if it is set in that way."""
    value: bytes = b""
    """Of local memory, its size. Of an object, its handle."""
    number: int = 0
    """Of a buffer. A sub-buffer has its parent's."""


class Call(NamedTuple):
    """A call of `clEnqueueNDRangeKernel`. It has handles for objects."""

    queue: int
    name: str
    program: int
    digest: str | None
    """Of the program, as the run knows it."""
    arguments: Sequence[Tapped]
    offset: Size | None
    global_size: Size | None
    local_size: Size | None
    awaited: Sequence[int] | None
    stands_for: int
    """The launches of this kernel at these sizes since one was shown, with this one."""
    is_unusual: bool
    """For the first time a scalar has changed, a buffer is passed twice, or it has an offset."""
    awaits_user_event: bool
    """Whether an earlier command may, on any queue."""
    kind: int = 0
    """The layer's key for this kernel at these sizes."""
    skipped: int = 0
    """How many of its kind went unrecorded, since one was shown."""


def from_layer(native: Any, fields: tuple[Any, ...]) -> Call:
    queue, kernel, program, label, kind, stands_for, skipped, is_unusual, awaits, *arrays = fields
    name, known_as, _ = read_kernel(label)
    arguments = list(map(Tapped._make, native.tapped_arguments(kernel)))
    offset, whole, local, awaited = (
        tuple(memoryview(array).cast("P")) if array else None for array in arrays
    )
    given = queue, name, program, known_as.digest, arguments, offset, whole, local, awaited
    return Call(*given, stands_for, bool(is_unusual), bool(awaits), kind, skipped)
