"""Building programs, and telling a kernel's first launch from the later ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import pyopencl as cl

from benchlib.model.paths import OTHER
from benchlib.record.books import Tally
from benchlib.record.commands import MAX_OPERATIONS, BuildTally, device_books
from benchlib.record.faults import absorb
from benchlib.record.ledger import DeviceLabel
from benchlib.record.provenance import caller, place_of
from benchlib.record.stack import find_stack

MAX_PROGRAMS = 4_096
MAX_SHAPES = 4_096


class ProgramLabel:
    def __init__(self, build_ns: int | None = None) -> None:
        self.build_ns = build_ns
        """None if it was built out of benchlib's sight."""
        self.kernels: dict[str, KernelLabel] = {}


class KernelLabel:
    """One for each kernel of a program, however often `program.name` makes a new object of it."""

    def __init__(self, name: str, build_ns: int | None) -> None:
        self.name = name
        self.build_ns = build_ns
        self.launched: dict[DeviceLabel, set[object]] = {}


_programs: dict[int, ProgramLabel] = {}
"""By address, the latest last. Any build ends the label of whatever had its address before."""


def _register(address: int, label: ProgramLabel) -> ProgramLabel:
    _programs.pop(address, None)
    if len(_programs) >= MAX_PROGRAMS:
        _programs.pop(next(iter(_programs)), None)
    _programs[address] = label
    return label


def label_of(kernel: Any) -> KernelLabel:
    label: KernelLabel | None = getattr(kernel, "_benchlib", None)
    if label is None:
        address, name = kernel.program.int_ptr, kernel.function_name
        program = _programs.get(address) or _register(address, ProgramLabel())
        label = program.kernels.setdefault(name, KernelLabel(name, program.build_ns))
        kernel._benchlib = label
    return label


def is_new_shape(kernel: KernelLabel, device: DeviceLabel, shape: object) -> bool:
    """Notes a launch, and says whether it is the kernel's first here in this shape."""
    shapes = kernel.launched.setdefault(device, set())
    if shape in shapes or len(shapes) >= MAX_SHAPES:
        return False
    shapes.add(shape)
    return True


def observed_build(original: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `Program.build`, `Program.compile` or `link_program`, which all return the program."""

    @functools.wraps(original)
    def build(*args: Any, **kwargs: Any) -> Any:
        stack = find_stack()
        if stack is None or stack.top.tally.paused:
            program = original(*args, **kwargs)
            _programs.pop(program.int_ptr, None)
            return program
        tally, clock = stack.top.tally, stack.books.clock
        start = clock()
        try:
            program = original(*args, **kwargs)
        finally:
            ns = clock() - start
            tally.build_ns += ns
            tally.owner.builds += 1
        try:
            if original.__name__ != "compile":
                _book(tally, program, ns, (args[1:2], kwargs.get("options")))
        except Exception as error:
            absorb(error)
        return program

    return build


def _book(tally: Tally, program: Any, ns: int, options: tuple[tuple[Any, ...], Any]) -> None:
    _register(program.int_ptr, ProgramLabel(ns))
    source = vars(program).get("_source")
    if source is None:  # It came from a binary, or was linked.
        return
    positional, named = options
    identity = repr((source, (positional[0] if positional else named) or None))
    digest = blake2b(identity.encode(errors="replace"), digest_size=8).hexdigest()
    builds = device_books(tally.books).builds
    if digest not in builds and len(builds) >= MAX_OPERATIONS:
        digest = OTHER
    if digest not in builds:
        builds[digest] = BuildTally(OTHER if digest == OTHER else _kernel_names(program))
    build, devices = builds[digest], tuple(device.int_ptr for device in program.devices)
    if digest != OTHER and devices in build.devices:
        build.repeats += 1
        build.repeat_ns += ns
    build.devices.add(devices)
    build.count += 1
    build.total_ns += ns
    build.place = place_of(caller())


def _kernel_names(program: Any) -> str:
    try:
        return ", ".join(name for name in program.kernel_names.split(";") if name)
    except (cl.Error, AttributeError):  # OpenCL 1.1 cannot say.
        return ""
