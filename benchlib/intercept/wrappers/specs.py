"""The functions of `pyopencl._cl` in which every route to the device ends, and what they enqueue.

Wrapping these and nothing above them sees each command once, whichever library enqueues it.
"""

from __future__ import annotations

from itertools import zip_longest
from math import prod
from typing import Any

import pyopencl as cl

from benchlib.intercept.records import UNKNOWN_SIZE, ProgramLabel, Sizes
from benchlib.intercept.wrappers.builds import label_of
from benchlib.model.kinds import DOWNLOAD, UPLOAD, Kind, classify

Arguments = dict[str, Any]
"""A call's arguments by name, and what it returned as "result"."""
Subject = tuple[Kind, str, str, ProgramLabel | None, Sizes, Sizes]
"""What is enqueued: the `kind`, `name`, `type`, `program` and work sizes of its site."""

_LAUNCH = "queue kernel global_work_size local_work_size _ wait_for g_times_l"
_LINEAR = "queue mem hostbuf offset wait_for is_blocking"
_RECT = "queue mem hostbuf _ _ region _ _ wait_for is_blocking"
_IMAGE = "queue mem origin region hostbuf _ _ wait_for is_blocking"
_TO_BUFFER = "queue src dest origin region _ wait_for"

# For each function its type of command, and its parameters in order, as far as any is needed.
REQUIRED = {
    "enqueue_nd_range_kernel": ("NDRANGE_KERNEL", _LAUNCH),
    "_enqueue_read_buffer": ("READ_BUFFER", _LINEAR),
    "_enqueue_write_buffer": ("WRITE_BUFFER", _LINEAR),
    "_enqueue_copy_buffer": ("COPY_BUFFER", "queue src dst byte_count _ _ wait_for"),
    "_enqueue_read_buffer_rect": ("READ_BUFFER_RECT", _RECT),
    "_enqueue_write_buffer_rect": ("WRITE_BUFFER_RECT", _RECT),
    "_enqueue_copy_buffer_rect": ("COPY_BUFFER_RECT", "queue src dst _ _ region _ _ wait_for"),
    "_enqueue_read_image": ("READ_IMAGE", _IMAGE),
    "_enqueue_write_image": ("WRITE_IMAGE", _IMAGE),
    "_enqueue_copy_image": ("COPY_IMAGE", "queue src dest _ _ region wait_for"),
    "_enqueue_copy_image_to_buffer": ("COPY_IMAGE_TO_BUFFER", _TO_BUFFER),
    "_enqueue_copy_buffer_to_image": ("COPY_BUFFER_TO_IMAGE", "queue _ dest _ _ region wait_for"),
    "enqueue_map_buffer": ("MAP_BUFFER", "queue buf _ _ _ _ _ _ wait_for is_blocking"),
    "enqueue_map_image": ("MAP_IMAGE", "queue img _ origin region _ _ _ _ wait_for is_blocking"),
    "_enqueue_marker": ("MARKER", "queue"),
}
# These exist only in a pyopencl that was built for a later OpenCL, or with an extension.
OPTIONAL = {
    "_enqueue_marker_with_wait_list": ("MARKER", "queue wait_for"),
    "_enqueue_barrier_with_wait_list": ("BARRIER", "queue wait_for"),
    "_enqueue_fill_buffer": ("FILL_BUFFER", "queue mem _ _ size wait_for"),
    "enqueue_fill_image": ("FILL_IMAGE", "queue mem color origin region wait_for"),
    "enqueue_migrate_mem_objects": ("MIGRATE_MEM_OBJECTS", "queue _ _ wait_for"),
    "enqueue_copy_buffer_p2p_amd": ("COPY_BUFFER", "_ queue src dst byte_count"),
    "enqueue_acquire_gl_objects": ("ACQUIRE_GL_OBJECTS", "queue _ wait_for"),
    "enqueue_release_gl_objects": ("RELEASE_GL_OBJECTS", "queue _ wait_for"),
    "_enqueue_svm_memcpy": ("SVM_MEMCPY", "queue is_blocking dst src wait_for byte_count"),
    "_enqueue_svm_memfill": ("SVM_MEMFILL", "queue dst pattern byte_count wait_for"),
    "_enqueue_svm_map": ("SVM_MAP", "queue is_blocking flags svm wait_for size"),
    "_enqueue_svm_unmap": ("SVM_UNMAP", "queue _ wait_for"),
    "_enqueue_svm_migrate_mem": ("SVM_MIGRATE_MEM", "queue _ _ wait_for"),
}
METHODS = {
    ("MemoryMap", "release"): ("UNMAP_MEM_OBJECT", "self queue wait_for"),
    ("SVMAllocation", "enqueue_release"): ("SVM_FREE", "self queue wait_for"),
}


def nbytes(a: Arguments) -> int:
    """How many bytes a call has enqueued to be copied, filled or mapped."""
    if "region" in a:
        images = (each for each in a.values() if isinstance(each, cl.Image))
        return prod(map(int, a["region"])) * next((image.element_size for image in images), 1)
    if (host := a.get("hostbuf")) is not None:
        return int(host.nbytes if hasattr(host, "nbytes") else memoryview(host).nbytes)
    if isinstance(a["result"], tuple):
        return int(a["result"][0].nbytes)
    count = a.get("byte_count", a.get("size"))
    if count is not None and count >= 0:
        return int(count)
    sizes = [a[name].size for name in ("src", "dst", "svm") if name in a]
    return min((size for size in sizes if size is not None), default=UNKNOWN_SIZE)


def subject(type: str, a: Arguments) -> Subject:
    if type == "NDRANGE_KERNEL":
        return _launch(a)
    kind, name = classify(type)
    if type == "SVM_MEMCPY":
        name = UPLOAD if _is_on_host(a["src"]) else DOWNLOAD if _is_on_host(a["dst"]) else name
    return kind, name, type, None, None, None


def _is_on_host(pointer: Any) -> bool:
    """pyopencl passes plain host arrays as `SVM` too. Only real SVM rests on an allocation."""
    memory = pointer.mem if isinstance(pointer, cl.SVM) else pointer
    while not isinstance(memory, cl.SVMPointer) and getattr(memory, "base", None) is not None:
        memory = memory.base
    return not isinstance(memory, cl.SVMPointer)


def _launch(a: Arguments) -> Subject:
    whole, local = tuple(map(int, a["global_work_size"])), a["local_work_size"]
    local = None if local is None else tuple(map(int, local))
    is_empty = 0 in whole or (local and 0 in local)
    if is_empty and a["result"].command_type == cl.command_type.MARKER:  # `allow_empty_ndrange`
        return "sync", "marker", "MARKER", None, None, None
    if local and a.get("g_times_l"):
        pairs = list(zip_longest(whole, local, fillvalue=1))
        whole, local = tuple(g * size for g, size in pairs), tuple(size for _, size in pairs)
    name, program = label_of(a["kernel"])
    return "kernel", name, "NDRANGE_KERNEL", program, whole, local
