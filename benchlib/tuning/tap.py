"""Captures launches inside the program, when native/tap.c shows them.

Nobody knows yet which kernel will be costliest, or how often it will run. So a kernel's 1st, 2nd,
4th, 8th… launch at each pair of sizes is captured, and replaces the one before. What remains is
from the second half of its launches, well after any warm-up.
"""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from benchlib.accounts.block import bill_to
from benchlib.intercept.layer import read_kernel
from benchlib.model.units import scaled
from benchlib.runtime import compiled
from benchlib.runtime.faults import absorb
from benchlib.runtime.originals import time
from benchlib.tuning import arguments
from benchlib.tuning import launch as files
from benchlib.tuning.arguments import Tapped
from benchlib.tuning.driver import Driver, Uncapturable, Word, words_at
from benchlib.tuning.launch import Choice, Launch, Memory, Size
from benchlib.tuning.programs import Program, Programs

ACCOUNT = "benchlib tune"
"""Holds the time that capturing takes, so that a prediction can leave it out."""
ORDERS, REFUSALS = "orders", "refusals"

MAX_BYTES = 4_000_000_000
MAX_KEPT = 12
GRACE_NS = 5_000_000_000
"""Once capturing has taken this much more than the program itself, it is done less often."""


class Call(NamedTuple):
    """The arguments of `clEnqueueNDRangeKernel`."""

    queue: int
    kernel: int
    dimensions: int
    offset: int
    global_size: int
    local_size: int
    awaited_count: int
    awaited: int
    event: int

    def size_at(self, address: int) -> Size | None:
        return tuple(words_at(address, self.dimensions & 0xFFFFFFFF)) if address else None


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


@attrs.frozen
class Begun:
    """A capture that waits for its launch."""

    variant: Variant
    launch: Launch
    program: Program
    spans: list[arguments.Span]
    before: list[bytearray]
    call: Call
    own_event: Word


class Tap:
    """The listener of native/tap.c, which names the method to call."""

    def __init__(self, native: Any, notes: Path) -> None:
        self._native, self._notes = native, notes
        self._only, self._staging = json.loads((notes / ORDERS).read_bytes())
        self._programs = Programs()
        self._variants: dict[tuple[object, ...], Variant] = {}
        self._names: set[str] = set()
        self._begun: dict[int, Begun] = {}
        self._started_ns, self._spent_ns = time.perf_counter_ns(), 0

    def __call__(self, event: str, driver: int, call: int, details: tuple[Any, ...]) -> None:
        """`call` is the address of the arguments of the program's call."""
        handle: Callable[..., None] = getattr(self, event, None) or getattr(self._programs, event)
        began = time.perf_counter_ns()
        try:
            with bill_to(ACCOUNT), suppress(Uncapturable):
                handle(Driver(driver), call, *details)
        except Exception as error:
            absorb(error)
        self._spent_ns += time.perf_counter_ns() - began

    def before_launch(
        self, driver: Driver, address: int, label: bytes, program: int, count: int, gated: bool
    ) -> None:
        call, (name, known_as, _) = Call(*words_at(address, 9)), read_kernel(label)
        whole, local = call.size_at(call.global_size), call.size_at(call.local_size)
        if self._only not in (None, name) or whole is None or 0 in whole:
            return
        key = name, known_as.digest or program, whole, local
        variant = self._variants.setdefault(key, Variant())
        variant.launches += max(count // 2, 1)
        if not self._is_due(name, variant):
            return
        variant.tried_at = variant.launches
        self._names.add(name)

        with self._refusing(name):
            if gated:
                raise Uncapturable("a user event was unset at its launch, so waiting could hang")
            if (built := self._programs.built.get(program)) is None:
                raise Uncapturable("benchlib did not see its program being built")
            indices = range(driver.number(call.kernel, "KERNEL_NUM_ARGS"))
            tapped = [Tapped(*self._native.tapped_argument(call.kernel, at)) for at in indices]
            given, spans = arguments.describe(driver, tapped)
            check_room(sum(span.size for span in spans), self._staging)
            if call.awaited:
                driver.do("clWaitForEvents", call.awaited_count, call.awaited)
            driver.do("clFinish", call.queue)
            launch = Launch(
                name,
                driver.text(driver.number(call.queue, "QUEUE_DEVICE"), "DEVICE_NAME").strip(),
                built.options,
                whole,
                local,
                call.size_at(call.offset),
                Choice(built.options, whole, local),
                built.source is not None,
                given,
                (),
                known_as.digest,
                variant.launches,
            )
            before = [span.read(driver, call.queue) for span in spans]
            begun = self._begun[address] = Begun(
                variant, launch, built, spans, before, call, Word()
            )
            if not call.event:
                words_at(address, 9)[8] = ctypes.addressof(begun.own_event)

    def after_launch(self, driver: Driver, address: int, status: int) -> None:
        if (begun := self._begun.pop(address, None)) is None or status:
            return
        variant = begun.variant
        event = begun.own_event.value or words_at(begun.call.event, 1)[0]
        with self._refusing(begun.launch.name):
            try:
                driver.do("clFinish", begun.call.queue)
                start = driver.number(event, "PROFILING_COMMAND_START")
                variant.duration_ns = driver.number(event, "PROFILING_COMMAND_END") - start
            finally:
                if begun.own_event.value:
                    driver.call("clReleaseEvent", event)
            on_zeros = all(data == bytes(len(data)) for data in begun.before)
            if self._ranks(variant) and (variant.on_zeros or not on_zeros):
                self._keep(variant, self._save(driver, begun))
                variant.on_zeros = on_zeros

    # ---- Which launches are worth their time and space

    def _is_due(self, name: str, variant: Variant) -> bool:
        own_ns = time.perf_counter_ns() - self._started_ns - self._spent_ns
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

    def _save(self, driver: Driver, begun: Begun) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self._staging))
        try:
            memories, written = [], begun.variant.written
            for index, (span, before) in enumerate(zip(begun.spans, begun.before, strict=True)):
                (folder / files.data_file(index, "before")).write_bytes(before)
                after = span.read(driver, begun.call.queue)
                if changed := after != before:
                    (folder / files.data_file(index, "after")).write_bytes(after)
                    written.add(index)
                memories.append(Memory(span.size, changed, index in written, span.views[0].image))
            if begun.program.source is None:
                device = driver.number(begun.call.queue, "QUEUE_DEVICE")
                (folder / files.BINARY).write_bytes(begun.program.binaries[device])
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
        except (Uncapturable, MemoryError, OSError) as error:
            why = str(error) or "the host has too little memory for a copy of its buffers"
            if isinstance(error, OSError):
                if error.errno is None:  # The program's own, from a signal's handler.
                    raise
                why = f"its buffers could not be saved ({error.strerror})"
            with suppress(OSError), open(self._notes / REFUSALS, "a", encoding="ascii") as file:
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


def start(notes: str) -> None:
    """Starts capturing, by the orders that `benchlib tune` has left in the folder `notes`."""
    native = compiled.load("benchlib.intercept._layer")
    if native and os.path.isdir(notes):  # A child of the program may outlive `benchlib tune`.
        native.start_tap(Tap(native, Path(notes)))
