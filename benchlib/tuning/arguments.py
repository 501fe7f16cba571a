"""What a kernel's arguments are, and the contents of its memory, as the driver tells them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from math import prod
from typing import Any, Literal, NamedTuple

import attrs

from benchlib.tuning.driver import Driver, Uncapturable, Word
from benchlib.tuning.launch import Argument, Image

_BUFFER = 0x10F0
_IMAGES: dict[int, tuple[Any, list[str]]] = {
    0x10F1: ("2d", ["WIDTH", "HEIGHT"]),
    0x10F2: ("3d", ["WIDTH", "HEIGHT", "DEPTH"]),
    0x10F3: ("2d array", ["WIDTH", "HEIGHT", "ARRAY_SIZE"]),
    0x10F4: ("1d", ["WIDTH"]),
    0x10F5: ("1d array", ["WIDTH", "ARRAY_SIZE"]),
    0x10F6: ("1d buffer", ["WIDTH"]),
}
_SAMPLER = "SAMPLER_NORMALIZED_COORDS", "SAMPLER_ADDRESSING_MODE", "SAMPLER_FILTER_MODE"
_READ_WRITE, _HOST_WRITE_ONLY, _HOST_NO_ACCESS = 1, 1 << 7, 1 << 9


class Tapped(NamedTuple):
    """An argument as native/kernels.c noted it."""

    kind: Literal["value", "local", "memory", "sampler", "svm"] | None
    """None if it was not seen to be set. A null pointer is "local", as it is set in that way."""
    value: bytes
    """Of local memory, its size."""


class View(NamedTuple):
    """A memory object, as a range of the one that holds its bytes."""

    owner: int
    start: int
    end: int
    handle: int
    image: Image | None = None


@attrs.define
class Span:
    """Views that overlap. Only these bytes are captured of a buffer that may be far larger."""

    views: list[View]

    @property
    def start(self) -> int:
        return self.views[0].start

    @property
    def size(self) -> int:
        return max(view.end for view in self.views) - self.start

    def read(self, driver: Driver, queue: int) -> bytearray:
        data = bytearray(self.size)
        for view in self.views:
            _read(driver, queue, view, ctypes.c_char.from_buffer(data, view.start - self.start))
        return data


def describe(driver: Driver, tapped: Sequence[Tapped]) -> tuple[tuple[Argument, ...], list[Span]]:
    arguments: dict[int, Argument] = {}
    views: dict[int, View] = {}
    for index, (kind, value) in enumerate(tapped):
        word = int.from_bytes(value[:8], "little")
        if kind == "memory":
            views[index] = _view(driver, word)
        elif kind == "sampler":
            modes = tuple(driver.number(word, key) for key in _SAMPLER)
            arguments[index] = Argument("sampler", sampler=modes)
        elif kind == "local":
            arguments[index] = Argument("local", word)
        elif kind == "value":
            arguments[index] = Argument("value", hex=value.hex())
        else:
            what = "an SVM pointer" if kind == "svm" else "set through an extension"
            raise Uncapturable(
                f"its argument {index + 1} is {what}, and only buffers can be copied"
            )

    spans: list[Span] = []
    for view in sorted(set(views.values()), key=lambda view: view[:4]):
        last = spans[-1] if spans else None
        if last and last.views[0].owner == view.owner and view.start < last.start + last.size:
            last.views.append(view)
        else:
            spans.append(Span([view]))
    spans.sort(key=lambda span: min(index for index in views if views[index] in span.views))
    for index, view in views.items():
        at = next(at for at, span in enumerate(spans) if view in span.views)
        offset = view.start - spans[at].start
        arguments[index] = Argument("memory", view.end - view.start, memory=at, offset=offset)
    return tuple(arguments[index] for index in range(len(tapped))), spans


def _view(driver: Driver, handle: int) -> View:
    kind = driver.number(handle, "MEM_TYPE")
    if kind == _BUFFER:
        parent = driver.number(handle, "MEM_ASSOCIATED_MEMOBJECT")
        start = driver.number(handle, "MEM_OFFSET")
        return View(parent or handle, start, start + driver.number(handle, "MEM_SIZE"), handle)
    if kind not in _IMAGES:
        raise Uncapturable("it takes a pipe, whose contents cannot be read")
    name, axes = _IMAGES[kind]
    shape = tuple(driver.number(handle, f"IMAGE_{axis}") for axis in axes)
    order, type = memoryview(driver.query(handle, "IMAGE_FORMAT")).cast("I")
    size = prod(shape) * driver.number(handle, "IMAGE_ELEMENT_SIZE")
    return View(handle, 0, size, handle, Image(name, shape, order, type))


def _read(driver: Driver, queue: int, view: View, target: ctypes.c_char) -> None:
    size, no_events = view.end - view.start, (0, 0, 0)
    shape = view.image.shape if view.image else ()
    box = (Word * 3)(), (Word * 3)(*(*shape, 1, 1, 1)[:3])
    if driver.number(view.handle, "MEM_FLAGS") & (_HOST_WRITE_ONLY | _HOST_NO_ACCESS):
        context = driver.number(queue, "QUEUE_CONTEXT")
        copy = driver.call("clCreateBuffer", context, _READ_WRITE, size, 0, 0)
        try:
            if view.image:
                driver.do(
                    "clEnqueueCopyImageToBuffer", queue, view.handle, copy, *box, 0, *no_events
                )
            else:
                driver.do("clEnqueueCopyBuffer", queue, view.handle, copy, 0, 0, size, *no_events)
            driver.do("clFinish", queue)
            _read(driver, queue, View(copy, 0, size, copy), target)
        finally:
            driver.call("clReleaseMemObject", copy)
    elif view.image:
        driver.do("clEnqueueReadImage", queue, view.handle, 1, *box, 0, 0, target, *no_events)
    else:
        driver.do("clEnqueueReadBuffer", queue, view.handle, 1, 0, size, target, *no_events)
