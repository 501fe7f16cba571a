"""The source or binary of each program, taken as it is built.

By the time of a launch its headers may be gone, and on Intel's runtime its handle may be invalid.
"""

from __future__ import annotations

import ctypes
import hashlib
from pathlib import Path
from typing import NamedTuple

from benchlib.tuning import includes
from benchlib.tuning.driver import Driver, words_at


class Program(NamedTuple):
    options: str
    source: str | None
    binaries: dict[int, bytes]
    """By device, where there is no source."""


class Programs:
    """The programs built so far. `call` is the address of the arguments of an OpenCL call."""

    def __init__(self) -> None:
        self.built: dict[int, Program] = {}
        """By handle. Drivers reuse those, but not while a kernel of the program lives."""
        self._by_binary: dict[bytes, Program] = {}
        """tinygrad and CLBlast build a source, take its binary, and make a program of that."""
        self._loaded: dict[int, Program | None] = {}

    def note_build(self, driver: Driver, call: int, program: int) -> None:
        given = words_at(call, 4)[3]
        text = ctypes.string_at(given).decode(errors="replace") if given else ""
        options, folders = includes.split_options(text)
        self.built.pop(program, None)
        if known := self._loaded.pop(program, None):
            self.built[program] = known
        elif source := driver.text(program, "PROGRAM_SOURCE"):
            whole = includes.inline(source, options, [*folders, Path()])
            self.built[program] = Program(options, whole, {})
        else:
            self.built[program] = Program(options, None, driver.binaries(program))

    def note_link(self, driver: Driver, call: int, program: int) -> None:
        self.built[program] = Program("", None, driver.binaries(program))

    def note_binary_taken(self, driver: Driver, call: int) -> None:
        program, _, _, places = words_at(call, 4)
        if known := self.built.get(program):
            sizes = driver.numbers(program, "PROGRAM_BINARY_SIZES")
            for place, size in zip(words_at(places, len(sizes)), sizes, strict=True):
                self._by_binary[_digest(place, size)] = known

    def note_binary_loaded(self, driver: Driver, call: int, program: int) -> None:
        *_, sizes, places = words_at(call, 5)
        digest = _digest(words_at(places, 1)[0], words_at(sizes, 1)[0])
        self._loaded[program] = self._by_binary.get(digest)


def _digest(address: int, size: int) -> bytes:
    return hashlib.sha256(ctypes.string_at(address, size) if address else b"").digest()
