"""Captures launches inside the program, when native/tap.c shows them.

Nobody knows yet which kernel will be costliest, or how often it will run. So a kernel's 1st, 2nd,
4th, 8th… launch at each pair of sizes is captured, and replaces the one before. What remains is
from the second half of its launches, well after any warm-up.
"""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import pyopencl as cl

from benchlib.intercept.layer import read_kernel
from benchlib.model.units import scaled
from benchlib.runtime.originals import get_ident, now_ns
from benchlib.tuning import launch as files
from benchlib.tuning.arguments import Span, Tapped, Uncapturable, describe
from benchlib.tuning.launch import Choice, Launch, Memory, Size
from benchlib.tuning.programs import Program, Programs

MAX_BYTES = 4_000_000_000
MAX_KEPT = 12
GRACE_NS = 5_000_000_000
"""Once capturing has taken this much more than the program itself, it is done less often."""


class Call(NamedTuple):
    """A call of `clEnqueueNDRangeKernel`. It has handles for objects, and arrays as bytes."""

    queue: int
    kernel: int
    program: int
    label: bytes
    launches: int
    """Of this kernel at these sizes, so far."""
    has_unset_user_event: bool
    offset: bytes | None
    global_size: bytes | None
    local_size: bytes | None
    awaited: bytes | None


@attrs.define
class Variant:
    """One kernel of one program at one pair of sizes."""

    launches: int = 0
    tried_at: int = 0
    duration_ns: int = 0
    folder: Path | None = None
    on_zeros: bool = True
    written: set[int] = attrs.Factory(set)

    @property
    def total_ns(self) -> int:
        return self.launches * self.duration_ns


class Begun(NamedTuple):
    """A capture that waits for its launch."""

    variant: Variant
    launch: Launch
    program: Program
    queue: Any
    spans: list[Span]
    before: list[bytearray]


class Tap:
    def __init__(self, native: Any, only: str | None, staging: Path, refusals: Path) -> None:
        self._native, self._only, self._staging, self._refusals = native, only, staging, refusals
        self._programs = Programs()
        self._variants: dict[tuple[object, ...], Variant] = {}
        self._names: set[str] = set()
        self._begun: dict[int, Begun] = {}
        """By thread."""
        self._started_ns, self._spent_ns = now_ns(), 0

    def handle(self, event: str, *details: object) -> None:
        """Calls the method that native/tap.c names."""
        began = now_ns()
        with suppress(cl.Error):
            getattr(self if hasattr(self, event) else self._programs, event)(*details)
        self._spent_ns += now_ns() - began

    def before_launch(self, fields: tuple[Any, ...]) -> None:
        call = Call(*fields)
        name, known_as, _ = read_kernel(call.label)
        whole, local = _words(call.global_size), _words(call.local_size)
        if self._only not in (None, name) or whole is None or 0 in whole:
            return
        key = name, known_as.digest or call.program, whole, local
        variant = self._variants.setdefault(key, Variant())
        variant.launches += max(call.launches // 2, 1)
        if not self._is_due(name, variant):
            return
        variant.tried_at = variant.launches
        self._names.add(name)

        with self._refusing(name):
            if call.has_unset_user_event:
                raise Uncapturable("a user event was unset at its launch, so waiting could hang")
            if (built := self._programs.built.get(call.program)) is None:
                raise Uncapturable("benchlib did not see its program being built")
            tapped = map(Tapped._make, self._native.tapped_arguments(call.kernel))
            given, spans = describe(list(tapped))
            check_room(sum(span.size for span in spans), self._staging)
            for event in _words(call.awaited) or ():
                cl.Event.from_int_ptr(event).wait()
            queue = cl.CommandQueue.from_int_ptr(call.queue)
            self._finish(queue)
            launch = Launch(
                name,
                queue.device.name.strip(),
                built.options,
                whole,
                local,
                _words(call.offset),
                Choice(built.options, whole, local),
                built.source is not None,
                given,
                (),
                known_as.digest,
                variant.launches,
            )
            before = [span.read(queue) for span in spans]
            self._begun[get_ident()] = Begun(variant, launch, built, queue, spans, before)

    def after_launch(self, event: int) -> None:
        """The event is 0 if the launch was refused."""
        if (begun := self._begun.pop(get_ident(), None)) is None or not event:
            return
        variant = begun.variant
        with self._refusing(begun.launch.name):
            self._finish(begun.queue)
            stamps = cl.Event.from_int_ptr(event).profile
            variant.duration_ns = stamps.end - stamps.start
            on_zeros = all(data == bytes(len(data)) for data in begun.before)
            if self._ranks(variant) and (variant.on_zeros or not on_zeros):
                self._keep(variant, self._save(begun))
                variant.on_zeros = on_zeros

    # ---- Which launches are worth their time and space

    def _finish(self, queue: Any) -> None:
        """The time of the program's own commands is not spent on capturing."""
        began = now_ns()
        queue.finish()
        self._spent_ns -= now_ns() - began

    def _is_due(self, name: str, variant: Variant) -> bool:
        own_ns = now_ns() - self._started_ns - self._spent_ns
        hurried = self._spent_ns > own_ns + GRACE_NS
        if not variant.tried_at:
            return not hurried or name not in self._names or variant.launches > 1
        growth = 8 if hurried and not variant.on_zeros else 2
        return variant.launches >= growth * variant.tried_at and self._ranks(variant)

    def _kept(self) -> list[Variant]:
        return [variant for variant in list(self._variants.values()) if variant.folder]

    def _ranks(self, variant: Variant) -> bool:
        costlier = sum(other.total_ns > variant.total_ns for other in self._kept())
        return costlier < MAX_KEPT or not variant.duration_ns

    def _keep(self, variant: Variant, folder: Path) -> None:
        _discard(variant)
        variant.folder = folder
        kept = sorted(self._kept(), key=lambda each: -each.total_ns)
        for cheap in kept[MAX_KEPT:]:
            _discard(cheap)

    # ---- Files

    def _save(self, begun: Begun) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self._staging))
        try:
            memories, written = [], begun.variant.written
            for index, (span, before) in enumerate(zip(begun.spans, begun.before, strict=True)):
                (folder / files.data_file(index, "before")).write_bytes(before)
                after = span.read(begun.queue)
                if changed := after != before:
                    (folder / files.data_file(index, "after")).write_bytes(after)
                    written.add(index)
                memories.append(Memory(span.size, changed, index in written, span[0].image))
            if begun.program.source is None:
                binary = begun.program.binaries[begun.queue.device.int_ptr]
                (folder / files.BINARY).write_bytes(binary)
            else:
                for name in files.ORIGINAL, files.KERNEL:
                    (folder / name).write_text(begun.program.source, encoding="utf-8")
            files.write_launch(folder, attrs.evolve(begun.launch, memories=tuple(memories)))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return folder

    @contextmanager
    def _refusing(self, name: str) -> Iterator[None]:
        """Leaves `benchlib tune` a note of why a kernel was not captured."""
        try:
            yield
        except (Uncapturable, cl.Error, MemoryError, OSError) as error:
            why = str(error) or "the host has too little memory for a copy of its buffers"
            if isinstance(error, OSError):
                if error.errno is None:  # The program's own, from a signal's handler.
                    raise
                why = f"its buffers could not be saved ({error.strerror})"
            with suppress(OSError), open(self._refusals, "a", encoding="ascii") as file:
                file.write(json.dumps([name, why]) + "\n")


def check_room(size: int, folder: Path) -> None:
    if size > MAX_BYTES:
        limit = scaled(MAX_BYTES, "B")
        raise Uncapturable(f"its buffers hold {scaled(size, 'B')}, and the limit is {limit}")
    # Each may be saved twice, and the program may need the disk too.
    if 3 * size > (free := shutil.disk_usage(folder).free):
        raise Uncapturable(
            f"its buffers hold {scaled(size, 'B')}, and the disk has only {scaled(free, 'B')} "
            "free. Choose a folder on another with -o"
        )


def _discard(variant: Variant) -> None:
    if variant.folder:
        shutil.rmtree(variant.folder, ignore_errors=True)
    variant.folder, variant.on_zeros = None, True


def _words(array: bytes | None) -> Size | None:
    return tuple(memoryview(array).cast("P")) if array else None
