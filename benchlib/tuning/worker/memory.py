"""A launch's buffers and images. Each is restored and compared on the device, which is quick.

One has three copies: what the kernel works on, its input, and the result that is expected. Each
copy lies between two guards, in which a write outside the buffer shows.
"""

from __future__ import annotations

import struct
from math import inf, prod
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl as cl

from benchlib.model.errors import BenchlibError
from benchlib.tuning.differences import FLOATS, Difference, of_element
from benchlib.tuning.launch import CHUNK_BYTES, LAUNCH, Image
from benchlib.tuning.worker.device import Device

PAGE_BYTES = 4_096
LEAST_GUARD_BYTES, MOST_GUARD_BYTES = 1 << 20, 8 << 20
"""Between these, a guard is as long as its buffer."""

_cl: Any = cl._cl
_SCRAMBLING = {"d": (15, 47, 0x3FE6 << 48), "f": (15, 18, 0x3F30 << 16), "e": (15, 5, 0x3980)}
"""As `scramble` in comparing.cl takes it."""
_BY_THE_HOST = "1d array"
"""NVIDIA refuses to copy a buffer to such an image, with the region that the standard asks for."""
_USUAL_GUARD = (0x40A541C3,)
"""About 5 as a float and as two halves, and 2,700 as a double."""
_ODD_GUARD = 0xC0A5C1C3, 0x3A251A43, 0x51257143, 0x7FF87F43
"""Negative, small, large and NaN. A stray `fmax(x, 0)` would leave the usual one as it is."""


class Parameter(NamedTuple):
    name: str
    code: str | None
    """The type of its elements, as `struct` spells it."""
    reads: bool = True
    writes: bool = True


class Memory:
    def __init__(
        self, device: Device, size: int, image: Image | None, number: int, has_room: bool
    ) -> None:
        """Without room on the device for three copies of everything, two stay on the host."""
        self._device, self._queue, self.size, self._shape = device, device.queue, size, image
        self.parameter = Parameter("memory", None)
        guard = min(max(size, LEAST_GUARD_BYTES), MOST_GUARD_BYTES)
        room = (device.handle.max_mem_alloc_size - size - PAGE_BYTES) // 2
        self._start = max(min(guard, room), 0) // PAGE_BYTES * PAGE_BYTES
        self._length = 2 * self._start + size + -size % PAGE_BYTES
        self._copies_flags = 0 if has_room else cl.mem_flags.ALLOC_HOST_PTR
        self._work = self._allocate(0)
        self._input = self._expected = self._allocate(self._copies_flags)
        self._found = cl.Buffer(device.context, 0, 8)
        self._number = number
        self._image = image and _make_image(device.context, image, size)

    def _allocate(self, flags: int) -> cl.Buffer:
        return cl.Buffer(self._device.context, flags, self._length)

    def argument(self, offset: int, size: int) -> Any:
        return self._image or self._work.get_sub_region(self._start + offset, size)

    # ---- Contents

    def load_input(self, file: Path | None, odd_guards: bool = False) -> None:
        """Without a file, zeros. Each memory's guards differ, or a copy between two would pass."""
        words = _ODD_GUARD if odd_guards else _USUAL_GUARD
        own = 0x10001 * (self._number % 8) + self._number // 8
        pattern = b"".join(2 * _uint(word + own) for word in words)  # Twice, for a double.
        cl.enqueue_fill_buffer(self._queue, self._input, pattern, 0, self._length)
        if file is None:
            cl.enqueue_fill_buffer(self._queue, self._input, b"\0", self._start, self.size)
        else:
            self._upload(file, self._input)

    def load_result(self, file: Path) -> None:
        """As if the kernel had left this."""
        self._upload(file, self._work)

    def _upload(self, file: Path, target: cl.Buffer) -> None:
        with open(file, "rb") as stream:
            for at in range(self._start, self._start + self.size, CHUNK_BYTES):
                cl.enqueue_copy(self._queue, target, stream.read(CHUNK_BYTES), dst_offset=at)

    def scramble_input(self) -> None:
        """Integers stay between the least and the greatest that there are, as indices must."""
        code = self._code or ("B" if self.size % 4 else "I")
        width, (ways, shift, for_zero) = struct.calcsize(code), _SCRAMBLING.get(code, (3, 0, 0))
        place = _ulong(self._start // width), _ulong(count := self.size // width), _uint(width)
        where = self._input, self._found, *place, _uint(code.islower())
        cl.enqueue_copy(self._queue, self._found, struct.pack("2i", 2**31 - 1, -(2**31)))
        if self._code and code not in FLOATS:
            self._device.run_ours("find_range", count, *where)
        how = *map(_uint, (self._number, ways, shift)), _ulong(for_zero)
        self._device.run_ours("scramble", count, *where, *how)

    def restore(self, with_guards: bool) -> None:
        start, size = (0, self._length) if with_guards else (self._start, self.size)
        self._copy(self._work, self._input, start, size)
        if self._shape and self._shape.type == _BY_THE_HOST:
            pixels = bytearray(self.size)
            cl.enqueue_copy(self._queue, pixels, self._input, src_offset=self._start)
            _cl._enqueue_write_image(self._queue, self._image, (0,), self._shape.shape, pixels)
        elif self._shape:
            where = self._start, (0,), self._shape.shape
            _cl._enqueue_copy_buffer_to_image(self._queue, self._input, self._image, *where)

    def fetch_result(self) -> None:
        if self._shape and self._shape.type == _BY_THE_HOST:
            pixels = bytearray(self.size)
            _cl._enqueue_read_image(self._queue, self._image, (0,), self._shape.shape, pixels)
            cl.enqueue_copy(self._queue, self._work, pixels, dst_offset=self._start)
        elif self._shape:
            where = (0,), self._shape.shape, self._start
            _cl._enqueue_copy_image_to_buffer(self._queue, self._image, self._work, *where)

    def expect_result(self) -> None:
        """From now on, the latest result is the right one. That is never a changed guard."""
        self._expected = self._input
        if self._differs():
            self._expected = self._allocate(self._copies_flags)
            self._copy(self._expected, self._input, 0, self._length)
            self._copy(self._expected, self._work, self._start, self.size)

    @property
    def is_changed(self) -> bool:
        """By the original."""
        return self._expected is not self._input

    def _copy(self, target: cl.Buffer, source: cl.Buffer, at: int, size: int) -> None:
        cl.enqueue_copy(self._queue, target, source, byte_count=size, src_offset=at, dst_offset=at)

    # ---- Comparing

    @property
    def _code(self) -> str | None:
        code = self.parameter.code
        return code if code and self.size % struct.calcsize(code) == 0 else None

    def differences(self) -> tuple[Difference | None, Difference | None]:
        """Of the latest result from the expected one: inside the buffer, and in its guards."""
        return (self._inside(), self._outside()) if self._differs() else (None, None)

    def _differs(self) -> bool:
        self._clear_found()
        self._device.run_ours("find_change", self._length // 16, *self._pair, self._found)
        return bool(self._read_found()[1])

    def _inside(self) -> Difference | None:
        name, code = self.parameter.name, self._code or "B"
        width = struct.calcsize(code)
        if (worst := self._worst(self._start // width, self.size // width, code)) is None:
            return None
        (relative, index), values = worst, [bytearray(width), bytearray(width)]
        for value, copy in zip(values, self._pair, strict=True):
            cl.enqueue_copy(self._queue, value, copy, src_offset=self._start + index * width)
        where = f"{name}[{index}]" if self._code else f"byte {index} of {name}"
        return of_element(where, code, bytes(values[0]), bytes(values[1]), relative)

    def _outside(self) -> Difference | None:
        end = self._start + self.size
        sides = {"past the end": (end, self._length - end), "before the start": (0, self._start)}
        for side, (first, count) in sides.items():
            if count and self._worst(first, count, "B"):
                return Difference(inf, f"it writes {side} of {self.parameter.name}")
        return None

    def _worst(self, first: int, count: int, code: str) -> tuple[float, int] | None:
        """The largest relative difference among these elements, and the first that has it."""
        place = _ulong(first), _ulong(count), _uint(struct.calcsize(code)), _uint(code in FLOATS)
        self._clear_found()
        self._device.run_ours("measure", count, *self._pair, self._found, *place)
        if not self._read_found()[0]:
            return None
        cl.enqueue_fill_buffer(self._queue, self._found, b"\xff", 4, 4)
        self._device.run_ours("measure", count, *self._pair, self._found, *place)
        return self._read_found()

    @property
    def _pair(self) -> tuple[cl.Buffer, cl.Buffer]:
        return self._work, self._expected

    def _clear_found(self) -> None:
        cl.enqueue_fill_buffer(self._queue, self._found, b"\0", 0, 8)

    def _read_found(self) -> tuple[float, int]:
        cl.enqueue_copy(self._queue, found := bytearray(8), self._found)
        return struct.unpack("fI", found)


def _make_image(context: cl.Context, image: Image, size: int) -> Any:
    format = cl.ImageFormat(image.channel_order, image.channel_type)
    create: Any = getattr(cl, "create_image", cl.Image)  # From pyopencl 2024.3 on.
    if image.type == "1d array":  # pyopencl takes the length of an array from the third axis.
        shape = cl.ImageDescriptor()
        shape.image_type = cl.mem_object_type.IMAGE1D_ARRAY
        shape.shape = image.shape[0], 1, image.shape[-1]
        shape.pitches, shape.num_mip_levels, shape.num_samples, shape.buffer = (0, 0), 0, 0, None
        made = _cl.Image(context, 0, format, desc=shape)
    else:
        buffer = cl.Buffer(context, 0, size) if "buffer" in image.type else None
        is_array = "array" in image.type
        made = create(context, 0, format, image.shape, is_array=is_array, buffer=buffer)
    if prod(image.shape) * made.get_image_info(cl.image_info.ELEMENT_SIZE) != size:
        raise BenchlibError(f"an image's size in {LAUNCH} does not fit its format")
    return made


_uint, _ulong = struct.Struct("I").pack, struct.Struct("Q").pack
