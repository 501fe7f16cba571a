"""Calls to the driver behind the layer, which the profile does not see.

The program may not use pyopencl at all, and pyopencl's calls would pass through the layer.
"""

from __future__ import annotations

import ctypes
from typing import Any

from benchlib.model.errors import BenchlibError

SLOTS = {
    "clGetDeviceInfo": 3,
    "clGetCommandQueueInfo": 12,
    "clCreateBuffer": 14,
    "clReleaseMemObject": 18,
    "clGetMemObjectInfo": 20,
    "clGetImageInfo": 21,
    "clGetSamplerInfo": 25,
    "clGetProgramInfo": 32,
    "clGetKernelInfo": 39,
    "clWaitForEvents": 41,
    "clReleaseEvent": 44,
    "clGetEventProfilingInfo": 45,
    "clFinish": 47,
    "clEnqueueReadBuffer": 48,
    "clEnqueueCopyBuffer": 50,
    "clEnqueueReadImage": 51,
    "clEnqueueCopyImageToBuffer": 54,
}
QUERIES = {
    "clGetDeviceInfo": {"DEVICE_NAME": 0x102B},
    "clGetCommandQueueInfo": {"QUEUE_CONTEXT": 0x1090, "QUEUE_DEVICE": 0x1091},
    "clGetMemObjectInfo": {
        "MEM_TYPE": 0x1100,
        "MEM_FLAGS": 0x1101,
        "MEM_SIZE": 0x1102,
        "MEM_ASSOCIATED_MEMOBJECT": 0x1107,
        "MEM_OFFSET": 0x1108,
    },
    "clGetImageInfo": {
        "IMAGE_FORMAT": 0x1110,
        "IMAGE_ELEMENT_SIZE": 0x1111,
        "IMAGE_WIDTH": 0x1114,
        "IMAGE_HEIGHT": 0x1115,
        "IMAGE_DEPTH": 0x1116,
        "IMAGE_ARRAY_SIZE": 0x1117,
    },
    "clGetSamplerInfo": {
        "SAMPLER_NORMALIZED_COORDS": 0x1152,
        "SAMPLER_ADDRESSING_MODE": 0x1153,
        "SAMPLER_FILTER_MODE": 0x1154,
    },
    "clGetProgramInfo": {
        "PROGRAM_DEVICES": 0x1163,
        "PROGRAM_SOURCE": 0x1164,
        "PROGRAM_BINARY_SIZES": 0x1165,
        "PROGRAM_BINARIES": 0x1166,
    },
    "clGetKernelInfo": {"KERNEL_NUM_ARGS": 0x1191},
    "clGetEventProfilingInfo": {"PROFILING_COMMAND_START": 0x1282, "PROFILING_COMMAND_END": 0x1283},
}
_ASKING = {key: (name, code) for name, keys in QUERIES.items() for key, code in keys.items()}

Word = ctypes.c_size_t
"""Any argument or result, as in intercept/native/opencl.h."""


class Uncapturable(BenchlibError):
    """A launch cannot be captured. The message ends the sentence "It was not captured: …"."""


def words_at(address: int, count: int) -> Any:
    return (Word * count).from_address(address)


class Driver:
    def __init__(self, table: int) -> None:
        self._slots = words_at(table, max(SLOTS.values()) + 1)

    def call(self, name: str, *arguments: Any) -> int:
        """An argument is an integer, or a ctypes object to be passed by its address."""
        words = [each if isinstance(each, int) else ctypes.addressof(each) for each in arguments]
        function = ctypes.CFUNCTYPE(Word, *[Word] * len(words))(self._slots[SLOTS[name]])
        return int(function(*words))

    def do(self, name: str, *arguments: Any) -> None:
        if status := ctypes.c_int32(self.call(name, *arguments)).value:
            raise Uncapturable(f"the driver answered {name} with error {status}")

    def query(self, handle: int, key: str) -> bytes:
        (name, code), size = _ASKING[key], Word()
        self.do(name, handle, code, 0, 0, size)
        answer = ctypes.create_string_buffer(size.value)
        if size.value:
            self.do(name, handle, code, size.value, answer, 0)
        return answer.raw

    def number(self, handle: int, key: str) -> int:
        return int.from_bytes(self.query(handle, key), "little")

    def numbers(self, handle: int, key: str) -> list[int]:
        return memoryview(self.query(handle, key)).cast("P").tolist()

    def text(self, handle: int, key: str) -> str:
        return self.query(handle, key).rstrip(b"\0").decode("utf-8-sig", errors="replace")

    def binaries(self, program: int) -> dict[int, bytes]:
        """By device."""
        made = list(map(ctypes.create_string_buffer, self.numbers(program, "PROGRAM_BINARY_SIZES")))
        places = (Word * len(made))(*map(ctypes.addressof, made))
        name, code = _ASKING["PROGRAM_BINARIES"]
        self.do(name, program, code, ctypes.sizeof(places), places, 0)
        return dict(zip(self.numbers(program, "PROGRAM_DEVICES"), map(bytes, made), strict=True))
