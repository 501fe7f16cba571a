"""A captured launch, and the folder that holds it.

The folder may be someone else's. So every file has a name of our own making, and is read only if
it is a plain file in the folder itself.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Hashable, Iterator, Mapping
from math import prod
from pathlib import Path
from typing import BinaryIO, Literal

import attrs

from benchlib.formats.schema import from_json, to_json
from benchlib.model.errors import FormatError
from benchlib.model.frozen import FrozenDict
from benchlib.model.optional import optional
from benchlib.peers import untrusted

VERSION = 1
LAUNCH, RESULT = "launch.json", "result.json"
ORIGINS, EXPLANATION, PAGE = "origins.json", "explain.json", "kernel.html"
KERNEL, ORIGINAL, BINARY = "kernel.cl", "original.cl", "program.bin"
TUNED, INEXACT, PATCH = "tuned.cl", "inexact.cl", "tuned.patch"

OTHERS = "other_launches"
"""It has numbered folders without sources, to check a change on. The most telling comes first."""
NEW_ARGUMENTS = "new_arguments"
CHUNK_BYTES = 4 << 20
"""A buffer goes to and from its file in such pieces, so that the host needs little memory."""

Size = tuple[int, ...]
When = Literal["before", "after"]


@attrs.frozen
class Choice:
    """One way to build and launch the kernel."""

    options: str
    global_size: Size
    local_size: Size | None
    edited: bool = optional(False)
    """Whether the source is `KERNEL` and not `ORIGINAL`."""
    padded: bool = optional(False)
    """Whether to time it as if the global size were rounded up to a multiple of the local one."""

    @property
    def build(self) -> Hashable:
        """Equal for the choices that one kernel serves."""
        return self.edited, self.padded, self.options

    @property
    def padded_size(self) -> Size:
        if not self.padded or self.local_size is None:
            return self.global_size
        return tuple(n + -n % k for n, k in zip(self.global_size, self.local_size, strict=True))


@attrs.frozen
class Image:
    type: Literal["1d", "1d array", "1d buffer", "2d", "2d array", "3d"]
    shape: Size
    channel_order: int
    channel_type: int


@attrs.frozen
class Memory:
    """A buffer, an image, or the span of some overlapping sub-buffers."""

    size: int
    changed: bool
    image: Image | None = optional(None)


@attrs.frozen
class Argument:
    kind: Literal["value", "local", "memory", "sampler"]
    size: int = optional(0)
    hex: str = optional("")
    """The bytes of a scalar, a vector or a struct."""
    memory: int = optional(0)
    offset: int = optional(0)
    sampler: tuple[int, ...] = optional(())
    """Whether coordinates are normalized, the addressing mode and the filter mode."""


@attrs.frozen
class Launch:
    name: str
    device: str
    # These three go with `KERNEL`, and are the user's to edit.
    options: str
    global_size: Size
    local_size: Size | None
    global_offset: Size | None
    original: Choice
    has_source: bool
    arguments: tuple[Argument, ...]
    memories: tuple[Memory, ...]
    program: str | None
    """The digest by which the run's profile knows the program."""
    number: int
    """Which of the kernel's launches at these sizes it was, from 1."""
    is_first: bool = optional(False)
    """Of all the kernel's launches."""
    is_unusual: bool = optional(False)
    """It was the first to change some scalar, to pass a buffer twice, or to have an offset."""
    on_zeros: bool = optional(False)
    duration_ns: int | None = optional(None)
    position: int = optional(0)
    """Which of the kernel's launches at any size it was, in this build."""
    launches: int = optional(0)
    """How many the run had of this kernel. Like the next, only the main launch tells it."""
    other_builds: FrozenDict[str, str] = optional(FrozenDict())
    """The options of the kernel's other programs, by their digests."""
    platform: str | None = optional(None)
    twin: int = optional(0)
    """Which of the platform's devices of that name it ran on."""
    environment: FrozenDict[str, str] = optional(FrozenDict())
    """The drivers' settings that the program changed by itself. An empty one is unset."""
    new_arguments: FrozenDict[str, str] = optional(FrozenDict())
    """The user's, for the parameters that only `KERNEL` has. Each is the text of its JSON."""

    @property
    def as_edited(self) -> Choice:
        return Choice(self.options, self.global_size, self.local_size, edited=self.has_source)

    def with_program_of(self, main: Launch) -> Launch:
        """One of the `OTHERS` has the source of the launch above it, and maybe other options."""
        options = (self if self.program in main.other_builds else main).original.options
        original = Choice(options, self.global_size, self.local_size)
        return attrs.evolve(self, name=main.name, options=options, original=original)


def data_file(memory: int, when: When) -> str:
    return f"memory{memory}.{when}.bin"


def plain_file(folder: Path, name: str) -> Path:
    path = folder / name
    if path.is_symlink():
        raise FormatError(f"{path} is a link, and a launch must be whole in its folder")
    if not path.is_file():
        raise FormatError(f"{path} is missing")
    return path


def read_text(path: Path) -> str:
    with untrusted.reading(path):
        untrusted.check_size(path.stat().st_size)
        data = path.read_bytes()
        return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data), errors="replace"))


def create(path: Path) -> BinaryIO:
    """A new file that only its owner can read, since buffers hold the user's data."""
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def write(path: Path, data: bytes) -> None:
    with create(path) as file:
        file.write(data)


def as_text(document: Mapping[str, object]) -> str:
    return json.dumps(document, indent=2) + "\n"


def write_json(path: Path, document: Mapping[str, object]) -> None:
    write(path, as_text(document).encode())


def write_launch(folder: Path, launch: Launch) -> None:
    write_json(folder / LAUNCH, {"version": VERSION, **to_json(Launch, launch)})


def read_launch(folder: Path) -> Launch:
    if not (folder / LAUNCH).exists():
        inside = sorted(str(file.parent) for file in folder.glob(f"*/{LAUNCH}"))
        hint = f"Give one of {', '.join(inside)}." if inside else "`benchlib tune` makes one."
        raise FormatError(f"{folder} is not the folder of a launch: it has no {LAUNCH}. {hint}")
    launch = _read_without_source(folder)
    for name in (ORIGINAL, KERNEL) if launch.has_source else (BINARY,):
        plain_file(folder, name)
    return launch


def is_edited(folder: Path, launch: Launch) -> bool:
    if attrs.evolve(launch.as_edited, edited=False) != launch.original:
        return True
    return launch.has_source and read_text(folder / KERNEL) != read_text(folder / ORIGINAL)


def read_others(folder: Path) -> dict[Path, Launch]:
    others = [file.parent for file in sorted(folder.glob(f"{OTHERS}/*/{LAUNCH}"))]
    for link in filter(Path.is_symlink, [folder / OTHERS, *others]):
        raise FormatError(f"{link} is a link, and a launch must be whole in its folder")
    return {other: _read_without_source(other) for other in others}


def _read_without_source(folder: Path) -> Launch:
    text = read_text(plain_file(folder, LAUNCH))
    with untrusted.reading(folder / LAUNCH):
        document = untrusted.parse_json(text)
        if (version := untrusted.member(document, "version", lambda given: given)) != VERSION:
            raise FormatError(f"it has format {version!r}, and this benchlib reads {VERSION}")
        document = {NEW_ARGUMENTS: {}} | document
        given = untrusted.member(document, NEW_ARGUMENTS, untrusted.object_of(json.dumps))
        launch: Launch = from_json(Launch, document | {NEW_ARGUMENTS: given})
        for fault in _faults(launch):
            raise FormatError(fault)

    for index, memory in enumerate(launch.memories):
        for name in [data_file(index, "before"), data_file(index, "after")][: 1 + memory.changed]:
            if (size := plain_file(folder, name).stat().st_size) != memory.size:
                raise FormatError(f"{folder / name} has {size:,} bytes instead of {memory.size:,}")
    return launch


def _faults(launch: Launch) -> Iterator[str]:
    for choice in launch.as_edited, launch.original:
        given = [choice.global_size, choice.local_size, launch.global_offset]
        if {len(size) for size in given if size is not None} not in ({1}, {2}, {3}):
            yield "the sizes and the offset should have one length, from 1 to 3"
        if not 0 < prod(choice.global_size) * prod(choice.local_size or ()) < 1 << 63:
            yield "a size is 0, or too large"
    for index, argument in enumerate(launch.arguments):
        if not _is_whole(argument, launch.memories):
            yield f"arguments[{index}] does not describe a whole {argument.kind} argument"


def _is_whole(argument: Argument, memories: tuple[Memory, ...]) -> bool:
    if argument.kind == "value":
        return bool(re.fullmatch(r"([0-9a-fA-F]{2})+", argument.hex))
    if argument.kind == "sampler":
        return len(argument.sampler) == 3
    if argument.kind == "local":
        return argument.size > 0
    room = memories[argument.memory].size if argument.memory < len(memories) else 0
    return 0 < argument.size <= room - argument.offset
