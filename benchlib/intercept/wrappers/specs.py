"""The functions of `pyopencl._cl` in which every route to the device ends, and their sizes.

Wrapping these and nothing above them sees each command once, whichever library enqueues it.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest
from math import prod
from typing import Any

import pyopencl as cl

from benchlib.intercept.records import ProgramLabel, Sizes
from benchlib.intercept.wrappers.builds import label_of
from benchlib.model.kinds import DEVICE_COPY, DOWNLOAD, UPLOAD, Kind, classify

Arguments = dict[str, Any]
"""A call's arguments by name, and what it returned as "result"."""
Subject = tuple[Kind, str, str, ProgramLabel | None, Sizes, Sizes]
"""What is enqueued: the `kind`, `name`, `type`, `program` and work sizes of its site."""


class EnqueueSpec:
    def __init__(
        self,
        type: str,
        parameters: str,
        nbytes: Callable[[Arguments], int | None] = lambda _: None,
        subject: Callable[[Arguments], Subject] | None = None,
    ) -> None:
        """`parameters` are named in order, as far as any is needed."""
        self.type = type
        self.kind, self.default_name = classify(type)
        self.nbytes = nbytes
        self.default: Subject = self.kind, self.default_name, type, None, None, None
        self.subject = subject
        """Replaces the default, where that depends on the arguments."""
        self._parameters = parameters.split()
        self._blocks_by_default = "is_blocking" in self._parameters

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        return dict(zip(self._parameters, args), **kwargs)  # noqa: B905 - The keyword is slow.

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


def _svm_direction(a: Arguments) -> Subject:
    """pyopencl passes plain host arrays as `SVM` too. Only real SVM rests on an allocation."""

    def on_host(pointer: Any) -> bool:
        memory = pointer.mem if isinstance(pointer, cl.SVM) else pointer
        while not isinstance(memory, cl.SVMPointer) and getattr(memory, "base", None) is not None:
            memory = memory.base
        return not isinstance(memory, cl.SVMPointer)

    name = UPLOAD if on_host(a["src"]) else DOWNLOAD if on_host(a["dst"]) else DEVICE_COPY
    return "transfer", name, "SVM_MEMCPY", None, None, None


def _launch(a: Arguments) -> Subject:
    whole, local = tuple(map(int, a["global_work_size"])), a["local_work_size"]
    local = None if local is None else tuple(map(int, local))
    # With `allow_empty_ndrange`, an empty launch enqueues a marker.
    if (0 in whole or (local and 0 in local)) and a[
        "result"
    ].command_type == cl.command_type.MARKER:
        return "sync", "marker", "MARKER", None, None, None
    if local and a.get("g_times_l"):
        pairs = list(zip_longest(whole, local, fillvalue=1))
        whole, local = tuple(g * size for g, size in pairs), tuple(size for _, size in pairs)
    name, program = label_of(a["kernel"])
    return "kernel", name, "NDRANGE_KERNEL", program, whole, local


_LINEAR = "queue mem hostbuf offset wait_for is_blocking"
_RECT = "queue mem hostbuf _ _ region _ _ wait_for is_blocking"
_IMAGE = "queue mem origin region hostbuf _ _ wait_for is_blocking"

REQUIRED = {
    "enqueue_nd_range_kernel": EnqueueSpec(
        "NDRANGE_KERNEL",
        "queue kernel global_work_size local_work_size _ wait_for g_times_l",
        subject=_launch,
    ),
    "_enqueue_read_buffer": EnqueueSpec("READ_BUFFER", _LINEAR, _host),
    "_enqueue_write_buffer": EnqueueSpec("WRITE_BUFFER", _LINEAR, _host),
    "_enqueue_copy_buffer": EnqueueSpec(
        "COPY_BUFFER", "queue src dst byte_count _ _ wait_for", _copied
    ),
    "_enqueue_read_buffer_rect": EnqueueSpec("READ_BUFFER_RECT", _RECT, _region),
    "_enqueue_write_buffer_rect": EnqueueSpec("WRITE_BUFFER_RECT", _RECT, _region),
    "_enqueue_copy_buffer_rect": EnqueueSpec(
        "COPY_BUFFER_RECT", "queue src dst _ _ region _ _ wait_for", _region
    ),
    "_enqueue_read_image": EnqueueSpec("READ_IMAGE", _IMAGE, _pixels("mem")),
    "_enqueue_write_image": EnqueueSpec("WRITE_IMAGE", _IMAGE, _pixels("mem")),
    "_enqueue_copy_image": EnqueueSpec(
        "COPY_IMAGE", "queue src dest _ _ region wait_for", _pixels("src")
    ),
    "_enqueue_copy_image_to_buffer": EnqueueSpec(
        "COPY_IMAGE_TO_BUFFER", "queue src dest origin region _ wait_for", _pixels("src")
    ),
    "_enqueue_copy_buffer_to_image": EnqueueSpec(
        "COPY_BUFFER_TO_IMAGE", "queue src dest offset origin region wait_for", _pixels("dest")
    ),
    "enqueue_map_buffer": EnqueueSpec(
        "MAP_BUFFER", "queue buf _ _ _ _ _ _ wait_for is_blocking", lambda a: a["result"][0].nbytes
    ),
    "enqueue_map_image": EnqueueSpec(
        "MAP_IMAGE", "queue img _ origin region _ _ _ _ wait_for is_blocking", _pixels("img")
    ),
    "_enqueue_marker": EnqueueSpec("MARKER", "queue"),
}

# These exist only in a pyopencl that was built for a later OpenCL, or with an extension.
OPTIONAL = {
    "_enqueue_marker_with_wait_list": EnqueueSpec("MARKER", "queue wait_for"),
    "_enqueue_barrier_with_wait_list": EnqueueSpec("BARRIER", "queue wait_for"),
    "_enqueue_fill_buffer": EnqueueSpec(
        "FILL_BUFFER", "queue mem _ _ size wait_for", lambda a: int(a["size"])
    ),
    "enqueue_fill_image": EnqueueSpec(
        "FILL_IMAGE", "queue mem color origin region wait_for", _pixels("mem")
    ),
    "enqueue_migrate_mem_objects": EnqueueSpec("MIGRATE_MEM_OBJECTS", "queue _ _ wait_for"),
    "enqueue_copy_buffer_p2p_amd": EnqueueSpec(
        "COPY_BUFFER", "_ queue src dst byte_count", _copied
    ),
    "enqueue_acquire_gl_objects": EnqueueSpec("ACQUIRE_GL_OBJECTS", "queue _ wait_for"),
    "enqueue_release_gl_objects": EnqueueSpec("RELEASE_GL_OBJECTS", "queue _ wait_for"),
    "_enqueue_svm_memcpy": EnqueueSpec(
        "SVM_MEMCPY", "queue is_blocking dst src wait_for byte_count", _copied, _svm_direction
    ),
    "_enqueue_svm_memfill": EnqueueSpec(
        "SVM_MEMFILL", "queue dst pattern byte_count wait_for", _copied
    ),
    "_enqueue_svm_map": EnqueueSpec(
        "SVM_MAP", "queue is_blocking flags svm wait_for size", _svm_mapped
    ),
    "_enqueue_svm_unmap": EnqueueSpec("SVM_UNMAP", "queue _ wait_for"),
    "_enqueue_svm_migrate_mem": EnqueueSpec("SVM_MIGRATE_MEM", "queue _ _ wait_for"),
}

METHODS = {
    ("MemoryMap", "release"): EnqueueSpec("UNMAP_MEM_OBJECT", "self queue wait_for"),
    ("SVMAllocation", "enqueue_release"): EnqueueSpec("SVM_FREE", "self queue wait_for"),
}
