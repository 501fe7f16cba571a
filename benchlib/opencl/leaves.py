"""The functions of `pyopencl._cl` in which every route to the device ends, and their sizes.

Wrapping these and nothing above them sees each command once, whichever library enqueues it.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import pyopencl as cl

from benchlib.model.kinds import DEVICE_COPY, DOWNLOAD, UPLOAD, classify

Arguments = dict[str, Any]
"""A call's arguments by name, and what it returned as "result"."""


class Leaf:
    def __init__(
        self,
        type: str,
        parameters: str,
        nbytes: Callable[[Arguments], int | None] = lambda _: None,
        name: Callable[[Arguments], str] | None = None,
    ) -> None:
        """`parameters` are named in order, as far as any is needed."""
        self.type = type
        self.kind, self.default_name = classify(type)
        self.nbytes = nbytes
        self.name = name or (lambda _: self.default_name)
        self._parameters = parameters.split()
        self._blocks_by_default = "is_blocking" in self._parameters

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        return dict(zip(self._parameters, args, strict=False), **kwargs)

    def blocks(self, arguments: Arguments) -> bool:
        flag = arguments.get("is_blocking", self._blocks_by_default)
        return isinstance(flag, int) and bool(flag)


def _host(a: Arguments) -> int:
    hostbuf = a["hostbuf"]
    return int(hostbuf.nbytes if hasattr(hostbuf, "nbytes") else memoryview(hostbuf).nbytes)


def _region(a: Arguments) -> int:
    return prod(map(int, a["region"]))


def _pixels(image: str) -> Callable[[Arguments], int | None]:
    def nbytes(a: Arguments) -> int | None:
        size = getattr(a[image], "element_size", None)
        return None if size is None else _region(a) * int(size)

    return nbytes


def _copied(a: Arguments) -> int | None:
    count = a.get("byte_count")
    if count is not None and count >= 0:
        return int(count)
    sizes = [a[end].size for end in ("src", "dst") if end in a and a[end].size is not None]
    return min(sizes, default=None)


def _svm_mapped(a: Arguments) -> int | None:
    size = a["svm"].size if a.get("size") is None else a["size"]
    return None if size is None else int(size)


def _svm_direction(a: Arguments) -> str:
    """pyopencl passes plain host arrays as `SVM` too. Only real SVM rests on an allocation."""

    def on_host(pointer: Any) -> bool:
        memory = pointer.mem if isinstance(pointer, cl.SVM) else pointer
        while not isinstance(memory, cl.SVMPointer) and getattr(memory, "base", None) is not None:
            memory = memory.base
        return not isinstance(memory, cl.SVMPointer)

    return UPLOAD if on_host(a["src"]) else DOWNLOAD if on_host(a["dst"]) else DEVICE_COPY


_LINEAR = "queue mem hostbuf offset wait_for is_blocking"
_RECT = "queue mem hostbuf _ _ region _ _ wait_for is_blocking"
_IMAGE = "queue mem origin region hostbuf _ _ wait_for is_blocking"

REQUIRED = {
    "_enqueue_read_buffer": Leaf("READ_BUFFER", _LINEAR, _host),
    "_enqueue_write_buffer": Leaf("WRITE_BUFFER", _LINEAR, _host),
    "_enqueue_copy_buffer": Leaf("COPY_BUFFER", "queue src dst byte_count", _copied),
    "_enqueue_read_buffer_rect": Leaf("READ_BUFFER_RECT", _RECT, _region),
    "_enqueue_write_buffer_rect": Leaf("WRITE_BUFFER_RECT", _RECT, _region),
    "_enqueue_copy_buffer_rect": Leaf("COPY_BUFFER_RECT", "queue src dst _ _ region", _region),
    "_enqueue_read_image": Leaf("READ_IMAGE", _IMAGE, _pixels("mem")),
    "_enqueue_write_image": Leaf("WRITE_IMAGE", _IMAGE, _pixels("mem")),
    "_enqueue_copy_image": Leaf("COPY_IMAGE", "queue src dest _ _ region", _pixels("src")),
    "_enqueue_copy_image_to_buffer": Leaf(
        "COPY_IMAGE_TO_BUFFER", "queue src dest origin region", _pixels("src")
    ),
    "_enqueue_copy_buffer_to_image": Leaf(
        "COPY_BUFFER_TO_IMAGE", "queue src dest offset origin region", _pixels("dest")
    ),
    "enqueue_map_buffer": Leaf(
        "MAP_BUFFER", "queue buf _ _ _ _ _ _ wait_for is_blocking", lambda a: a["result"][0].nbytes
    ),
    "enqueue_map_image": Leaf(
        "MAP_IMAGE", "queue img _ origin region _ _ _ _ wait_for is_blocking", _pixels("img")
    ),
    "_enqueue_marker": Leaf("MARKER", "queue"),
}

# These exist only in a pyopencl that was built for a later OpenCL, or with an extension.
OPTIONAL = {
    "_enqueue_marker_with_wait_list": Leaf("MARKER", "queue"),
    "_enqueue_barrier_with_wait_list": Leaf("BARRIER", "queue"),
    "_enqueue_fill_buffer": Leaf("FILL_BUFFER", "queue mem _ _ size", lambda a: int(a["size"])),
    "enqueue_fill_image": Leaf("FILL_IMAGE", "queue mem color origin region", _pixels("mem")),
    "enqueue_migrate_mem_objects": Leaf("MIGRATE_MEM_OBJECTS", "queue"),
    "enqueue_copy_buffer_p2p_amd": Leaf("COPY_BUFFER", "_ queue src dst byte_count", _copied),
    "enqueue_acquire_gl_objects": Leaf("ACQUIRE_GL_OBJECTS", "queue"),
    "enqueue_release_gl_objects": Leaf("RELEASE_GL_OBJECTS", "queue"),
    "_enqueue_svm_memcpy": Leaf(
        "SVM_MEMCPY", "queue is_blocking dst src wait_for byte_count", _copied, _svm_direction
    ),
    "_enqueue_svm_memfill": Leaf("SVM_MEMFILL", "queue dst pattern byte_count", _copied),
    "_enqueue_svm_map": Leaf("SVM_MAP", "queue is_blocking flags svm wait_for size", _svm_mapped),
    "_enqueue_svm_unmap": Leaf("SVM_UNMAP", "queue"),
    "_enqueue_svm_migrate_mem": Leaf("SVM_MIGRATE_MEM", "queue"),
}

METHODS = {
    ("MemoryMap", "release"): Leaf("UNMAP_MEM_OBJECT", "self queue"),
    ("SVMAllocation", "enqueue_release"): Leaf("SVM_FREE", "self queue"),
}
