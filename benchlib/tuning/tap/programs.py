"""The source or binary of each program, taken as it is built.

By the time of a launch its headers may be gone, and on Intel's runtime its handle may be invalid.
"""

from __future__ import annotations

from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl as cl

from benchlib.tuning import includes, launch


class Program(NamedTuple):
    options: str
    source: str | None
    binaries: dict[int, bytes]
    """By the handle of the device, where there is no source."""

    def save(self, folder: Path, device: int) -> None:
        if self.source is None:
            launch.write(folder / launch.BINARY, self.binaries[device])
        else:
            for name in launch.ORIGINAL, launch.KERNEL:
                launch.write(folder / name, self.source.encode())


class Programs:
    def __init__(self) -> None:
        self.built: dict[int, Program] = {}
        """By handle. Drivers reuse those, but not while a kernel of the program lives."""
        self._by_binary: dict[bytes, Program] = {}
        """tinygrad and CLBlast build a source, take its binary, and make a program of that."""
        self._loaded: dict[int, Program | None] = {}

    def note_build(self, handle: int, given: bytes | None, source: bytes | None) -> None:
        options, folders = includes.split_options((given or b"").decode(errors="replace"))
        self.built.pop(handle, None)
        if known := self._loaded.pop(handle, None):
            self.built[handle] = known
        elif source:
            text = source.decode("utf-8-sig", errors="replace")
            whole = includes.inline(text, options, [*folders, Path()])
            self.built[handle] = Program(options, whole, {})
        else:
            self.built[handle] = Program(options, None, _binaries(handle))

    def forget(self, handle: int) -> None:
        self.built.pop(handle, None)
        self._loaded.pop(handle, None)

    def note_binary_taken(self, handle: int) -> None:
        if known := self.built.get(handle):
            for binary in _binaries(handle).values():
                self._by_binary[sha256(binary).digest()] = known

    def note_binary_loaded(self, handle: int, binary: bytes) -> None:
        self._loaded[handle] = self._by_binary.get(sha256(binary).digest())


def _binaries(handle: int) -> dict[int, bytes]:
    program: Any = cl.Program.from_int_ptr(handle)
    return dict(zip((each.int_ptr for each in program.devices), program.binaries, strict=True))
