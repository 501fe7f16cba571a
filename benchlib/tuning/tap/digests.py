"""Digests of what buffers hold. That of a large one is made on its device, with no download."""

from __future__ import annotations

import struct
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl as cl

from benchlib.tuning.tap.arguments import Span

LARGE_BYTES = 16 << 20
_ELEMENT_BYTES, _ITEM_BYTES = 32, 1_024
"""What digest.cl takes in one step, and in one work item."""


class Digest(NamedTuple):
    value: bytes
    is_zero: bool


def prepare(spans: list[Span], queue: Any) -> None:
    """Builds what their digests will need."""
    if any(span.size > LARGE_BYTES for span in spans):
        with suppress(cl.Error):
            _program(queue.context, queue.device)


def digest_of(span: Span, queue: Any) -> Digest:
    if span.size > LARGE_BYTES:
        with suppress(cl.Error):  # The device may have no memory to spare.
            return _on_device(span, queue)
    summary, is_zero = sha256(), True
    for chunk in span.chunks(queue):
        summary.update(chunk)
        is_zero = is_zero and chunk == bytes(len(chunk))
    return Digest(summary.digest(), is_zero)


def _on_device(span: Span, queue: Any) -> Digest:
    """Each piece is copied first, since kernels may be forbidden to read the program's memory."""
    own = own_queue(queue.context, queue.device)
    kernel: Any = cl.Kernel(_program(queue.context, queue.device), "digest")  # For this thread.
    pieces = list(span.pieces(LARGE_BYTES))
    items = -(-max(piece.size for piece in pieces) // _ITEM_BYTES)
    copy = cl.Buffer(own.context, 0, items * _ITEM_BYTES + _ELEMENT_BYTES)
    found = bytearray(items * _ELEMENT_BYTES)
    sums = cl.Buffer(own.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=found)
    for piece in pieces:
        piece.copy(own, copy, 0)
        if padding := -piece.size % _ELEMENT_BYTES:
            cl.enqueue_fill_buffer(own, copy, b"\0", piece.size, padding)
        count = (piece.size + padding) // _ELEMENT_BYTES
        kernel.set_args(copy, struct.pack("I", count), sums)
        cl.enqueue_nd_range_kernel(own, kernel, (items,), None)
    cl.enqueue_copy(own, found, sums)
    layout = repr([piece.size for piece in pieces]).encode()
    return Digest(sha256(layout + found).digest(), found == bytes(len(found)))


@lru_cache(maxsize=4)
def own_queue(context: Any, device: Any) -> Any:
    """The program's may be out of order."""
    return cl.CommandQueue(context, device)


@lru_cache(maxsize=4)
def _program(context: Any, device: Any) -> Any:
    source = Path(__file__).with_name("digest.cl").read_text("ascii")
    program: Any = cl.Program(context, source)
    return program.build(devices=[device], cache_dir=False)
