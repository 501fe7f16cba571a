"""What a kernel's arguments are, and the contents of its memory, as the driver tells them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations
from math import prod
from typing import Any, NamedTuple

import pyopencl as cl

from benchlib.model.errors import BenchlibError
from benchlib.tuning.launch import CHUNK_BYTES, Argument, Image
from benchlib.tuning.tap.call import Tapped

_cl: Any = cl._cl
_IMAGES: dict[int, tuple[Any, list[str]]] = {
    cl.mem_object_type.IMAGE1D: ("1d", ["width"]),
    cl.mem_object_type.IMAGE1D_ARRAY: ("1d array", ["width", "array_size"]),
    cl.mem_object_type.IMAGE1D_BUFFER: ("1d buffer", ["width"]),
    cl.mem_object_type.IMAGE2D: ("2d", ["width", "height"]),
    cl.mem_object_type.IMAGE2D_ARRAY: ("2d array", ["width", "height", "array_size"]),
    cl.mem_object_type.IMAGE3D: ("3d", ["width", "height", "depth"]),
}


class Uncapturable(BenchlibError):
    """A launch cannot be captured. The message ends the sentence "It was not captured: …"."""


class View(NamedTuple):
    """A memory object, as a range of the one that holds its bytes."""

    owner: int
    start: int
    end: int
    memory: Any
    image: Image | None = None


class Piece(NamedTuple):
    """A range of a span that lies in one view. An image is one piece."""

    view: View
    offset: int
    """In the view."""
    at: int
    """In the span."""
    size: int

    def copy(self, queue: Any, buffer: Any, to: int) -> Any:
        """Returns the event."""
        memory, image = self.view.memory, self.view.image
        if image:
            return _cl._enqueue_copy_image_to_buffer(queue, memory, buffer, (0,), image.shape, to)
        return _cl._enqueue_copy_buffer(queue, memory, buffer, self.size, self.offset, to)

    def download(self, queue: Any, target: bytearray) -> None:
        """`enqueue_copy` takes only some types of image, so for those this calls what it would."""
        memory, image = self.view.memory, self.view.image
        if memory.flags & (cl.mem_flags.HOST_WRITE_ONLY | cl.mem_flags.HOST_NO_ACCESS):
            readable = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, self.size)
            self.copy(queue, readable, 0).wait()
            cl.enqueue_copy(queue, target, readable)
        elif image:
            _cl._enqueue_read_image(queue, memory, (0,), image.shape, target)
        else:
            cl.enqueue_copy(queue, target, memory, src_offset=self.offset)


class Span(list[View]):
    """Views that overlap. Only these bytes are captured of a buffer that may be far larger."""

    @property
    def size(self) -> int:
        return max(view.end for view in self) - self[0].start

    def pieces(self, most_bytes: int) -> Iterator[Piece]:
        at = self[0].start
        for view in self:
            while at < view.end:
                size = view.end if view.image else min(view.end - at, most_bytes)
                yield Piece(view, at - view.start, at - self[0].start, size)
                at += size

    def chunks(self, queue: Any) -> Iterator[bytearray]:
        """Its contents. Each chunk overwrites the one before."""
        chunk = bytearray()
        for piece in self.pieces(CHUNK_BYTES):
            chunk = chunk if len(chunk) == piece.size else bytearray(piece.size)
            piece.download(queue, chunk)
            yield chunk


def describe(tapped: Sequence[Tapped]) -> tuple[tuple[Argument, ...], list[Span]]:
    arguments: dict[int, Argument] = {}
    views: dict[int, View] = {}
    for index, (kind, value, number) in enumerate(tapped):
        if kind is None:
            raise Uncapturable(f"benchlib could not see what its argument {index + 1} was set to")
        if kind == "svm":
            raise Uncapturable(
                f"its argument {index + 1} is an SVM pointer, and only buffers can be copied"
            )
        word = int.from_bytes(value[:8], "little")
        if kind == "memory":
            views[index] = _view(word, number)
        elif kind == "sampler":
            sampler = _cl.Sampler.from_int_ptr(word)
            modes = int(sampler.normalized_coords), sampler.addressing_mode, sampler.filter_mode
            arguments[index] = Argument("sampler", sampler=modes)
        elif kind == "local":
            arguments[index] = Argument("local", word)
        else:
            arguments[index] = Argument("value", hex=value.hex())

    spans: list[Span] = []
    for view in sorted(set(views.values()), key=lambda view: view[:3]):
        last = spans[-1] if spans else None
        if last and last[0].owner == view.owner and view.start < last[0].start + last.size:
            last.append(view)
        else:
            spans.append(Span([view]))
    spans.sort(key=lambda span: min(index for index in views if views[index] in span))
    for index, view in views.items():
        at = next(at for at, span in enumerate(spans) if view in span)
        offset = view.start - spans[at][0].start
        arguments[index] = Argument("memory", view.end - view.start, memory=at, offset=offset)
    return tuple(arguments[index] for index in range(len(tapped))), spans


def with_host_overlaps(tapped: Sequence[Tapped]) -> list[Tapped]:
    """Buffers that use the same memory of the host's get one number."""
    ranges: dict[int, range] = {}
    for kind, value, number in tapped:
        with suppress(cl.Error):
            if kind == "memory":
                memory = _cl.MemoryObject.from_int_ptr(int.from_bytes(value[:8], "little"))
                if memory.flags & cl.mem_flags.USE_HOST_PTR:
                    start = memory.get_host_array((1,), "u1").ctypes.data
                    ranges[number] = range(start, start + memory.size)
    overlapping = {
        number
        for (number, ours), (_, theirs) in permutations(ranges.items(), 2)
        if ours.start < theirs.stop and theirs.start < ours.stop
    }
    return [t._replace(number=min(overlapping)) if t.number in overlapping else t for t in tapped]


def _view(handle: int, number: int) -> View:
    memory = _cl.MemoryObject.from_int_ptr(handle)
    if memory.type == cl.mem_object_type.BUFFER:
        return View(number, memory.offset, memory.offset + memory.size, memory)
    if memory.type not in _IMAGES:
        raise Uncapturable("it takes a pipe, whose contents cannot be read")
    name, axes = _IMAGES[memory.type]
    shape = tuple(getattr(memory, axis) for axis in axes)
    image = Image(name, shape, memory.format.channel_order, memory.format.channel_data_type)
    return View(handle, 0, prod(shape) * memory.element_size, memory, image)
