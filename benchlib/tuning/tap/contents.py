"""Saves what buffers hold. What has been saved before is only linked.

Most captures are dropped later, and a GPU copies a thousand times as fast as a file is written. So
there a large buffer waits as a copy on the device, until it is known to be wanted.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl as cl

from benchlib.tuning import launch
from benchlib.tuning.tap.arguments import Span
from benchlib.tuning.tap.digests import LARGE_BYTES, Digest, own_queue

USABLE_SHARE = 0.5
"""Of a device's memory, for the copies and the program's own buffers together."""


class Held(NamedTuple):
    """A copy on the device."""

    queue: Any
    buffer: Any
    paths: list[Path]
    """The files that it stands for."""


class Contents:
    def __init__(self, live_bytes: Callable[[], int], may_hold: bool) -> None:
        """`live_bytes` tells the size of all buffers in the process."""
        self._live_bytes, self._may_hold = live_bytes, may_hold
        self._files: dict[Digest, list[Path]] = {}
        self._held: dict[Digest, Held] = {}
        self.is_quick = True
        """Whether saving has kept pace with kernels. A CPU's are hardly faster than a file."""

    def save(self, path: Path, digest: Digest, span: Span, queue: Any) -> None:
        if self._link(digest, path):
            return
        if held := self._held.get(digest) or self._hold(span, queue):
            self._held[digest] = held
            held.paths.append(path)
        else:
            self._write(digest, path, span.chunks(queue))
            self.is_quick &= span.size <= LARGE_BYTES or _is_cpu(queue.device)

    def forget_deleted(self) -> None:
        """Frees the copies whose folders are all gone."""
        for digest, held in list(self._held.items()):
            held.paths[:] = [path for path in held.paths if path.parent.exists()]
            if not held.paths:
                self._held.pop(digest, None)

    def make_room(self) -> None:
        """For the program's new buffers."""
        if not all(self._has_room(held.queue.device, 0) for held in [*self._held.values()]):
            self.write_held()

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def write_held(self, is_wanted: Callable[[Path], bool] = Path.exists) -> None:
        """Frees all copies, and writes those of the folders that are wanted."""
        while self._held:
            digest, held = self._held.popitem()
            for path in held.paths:
                if is_wanted(path.parent) and not self._link(digest, path):
                    self._write(digest, path, _chunks(held))

    def _has_room(self, device: Any, nbytes: int) -> bool:
        return bool(self._live_bytes() + nbytes <= USABLE_SHARE * device.global_mem_size)

    def _hold(self, span: Span, queue: Any) -> Held | None:
        device, is_large = queue.device, span.size > LARGE_BYTES
        with suppress(cl.Error):
            if self._may_hold and is_large and has_own_memory(device):
                self.forget_deleted()
                if self._has_room(device, span.size):
                    own = own_queue(queue.context, device)
                    buffer = cl.Buffer(queue.context, 0, span.size)
                    for piece in span.pieces(span.size):
                        piece.copy(own, buffer, piece.at).wait()
                    return Held(own, buffer, [])
        return None

    def _link(self, digest: Digest, path: Path) -> bool:
        """Not every file system can."""
        files = self._files.get(digest, [])
        while files:
            with suppress(OSError):
                os.link(files[-1], path)
                files.append(path)
                return True
            files.pop()
        return False

    def _write(self, digest: Digest, path: Path, chunks: Iterable[bytearray | memoryview]) -> None:
        with launch.create(path) as file:
            file.writelines(chunks)
        self._files[digest] = [path]


def has_own_memory(device: Any) -> bool:
    return not (_is_cpu(device) or device.host_unified_memory)


def _is_cpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.CPU)


def _chunks(held: Held) -> Iterator[memoryview]:
    """The next is downloaded while one is written."""
    size, step = held.buffer.size, launch.CHUNK_BYTES
    halves = [memoryview(bytearray(step)) for _ in range(2)]

    def download(at: int) -> tuple[memoryview, Any]:
        chunk = halves[at // step % 2][: size - at]
        event = cl.enqueue_copy(held.queue, chunk, held.buffer, src_offset=at, is_blocking=False)
        held.queue.flush()
        return chunk, event

    chunk, event = download(0)
    for at in range(step, size, step):
        event.wait()
        ready, (chunk, event) = chunk, download(at)
        yield ready
    event.wait()
    yield chunk
