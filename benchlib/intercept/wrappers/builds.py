"""The wrappers that build programs and make kernels.

A kernel gets its label as it is made. Later the program may have been released, and a driver
need not answer for a released handle: Intel's does not.
"""

from __future__ import annotations

import functools
import os
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import pyopencl as cl

from benchlib.intercept import sources, writer
from benchlib.intercept.records import ProgramLabel, Record, Site
from benchlib.intercept.wrappers import callers
from benchlib.intercept.wrappers.constructors import wrap_init
from benchlib.runtime.faults import absorb
from benchlib.runtime.imports import replace_everywhere
from benchlib.runtime.originals import now_ns, time

MAX_PROGRAMS = 4_096

_programs: OrderedDict[int, ProgramLabel] = OrderedDict()
"""By address, the latest last. Any build ends the label of whatever had its address before."""


@functools.cache
def install() -> None:
    wrap_init(cl.Kernel, _make_kernel)
    for name, wrap in ("build", _building), ("compile", _building), ("all_kernels", _listing):
        setattr(cl.Program, name, wrap(getattr(cl.Program, name)))
    if clone := getattr(cl.Kernel, "clone", None):
        cl.Kernel.clone = _cloning(clone)  # type: ignore[method-assign]
    replace_everywhere([(cl.link_program, _building(cl.link_program))])


def _register(address: int, label: ProgramLabel) -> ProgramLabel:
    if len(_programs) >= MAX_PROGRAMS:
        _programs.popitem(last=False)
    _programs[address], label.address = label, address
    return label


def label_of(kernel: Any) -> tuple[str, ProgramLabel]:
    """A kernel's name and its program."""
    if not hasattr(kernel, "_benchlib"):
        kernel._benchlib = kernel.function_name, ProgramLabel()
    label: tuple[str, ProgramLabel] = kernel._benchlib
    return label


def _label_kernel(kernel: Any, program: Any) -> None:
    try:
        label = _programs.get(program.int_ptr) or _register(program.int_ptr, ProgramLabel())
        kernel._benchlib = kernel.function_name, label
    except Exception as error:
        absorb(error)


def _make_kernel(original: Callable[..., None], kernel: Any, *args: Any, **kwargs: Any) -> None:
    original(kernel, *args, **kwargs)
    if args:
        _label_kernel(kernel, args[0])


def _listing(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def all_kernels(program: Any) -> Any:
        kernels = original(program)
        for kernel in kernels:
            _label_kernel(kernel, program)
        return kernels

    return all_kernels


def _cloning(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def clone(kernel: Any) -> Any:
        twin = original(kernel)
        twin._benchlib = label_of(kernel)
        return twin

    return clone


def _building(original: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `Program.build`, `Program.compile` or `link_program`, which all return the program."""
    name = original.__name__

    @functools.wraps(original)
    def build(*args: Any, **kwargs: Any) -> Any:
        options = args[1] if name == "build" and args[1:] else kwargs.get("options")
        caller, token, called = callers.current(), object(), now_ns()
        label = build_ns = None
        try:
            if caller:
                writer.begin_wait(token, Site(caller, "build", name), called)
            program = original(*args, **kwargs)
            build_ns = now_ns() - called if caller else None
            label = _relabel(program, name, build_ns, options)
            return program
        finally:
            writer.end_wait(token)
            if caller:
                record = Record(writer.new_id(), called, called + (build_ns or now_ns() - called))
                writer.write(Site(caller, "build", name, program=label), record)

    return build


def _relabel(program: Any, call: str, build_ns: int | None, options: Any) -> ProgramLabel | None:
    try:
        _programs.pop(program.int_ptr, None)
        if call != "compile":
            return _register(program.int_ptr, _label(program, build_ns, options))
    except Exception as error:
        absorb(error)
    return None


def _label(program: Any, build_ns: int | None, given: Any) -> ProgramLabel:
    words = [given] if isinstance(given, str | bytes) else given or []
    options = " ".join(word.decode() if isinstance(word, bytes) else word for word in words)
    if (source := vars(program).get("_source")) is None:  # It came from a binary, or was linked.
        noted = getattr(vars(program).get("_prg"), "_benchlib_digest", None)  # By the tap.
        return ProgramLabel(build_ns, noted, options)
    digest = blake2b(ascii((source, options)).encode(), digest_size=8).hexdigest()
    try:
        kernels = ", ".join(name for name in program.kernel_names.split(";") if name)
    except (cl.Error, AttributeError):  # OpenCL 1.1 cannot say.
        kernels = ""
    devices = tuple(device.int_ptr for device in program.devices)
    label = ProgramLabel(build_ns, digest, options, kernels, devices)
    label.shape = digest
    if isinstance(source, str):
        built_ns = 0 if build_ns is None else time.time_ns() - build_ns
        with suppress(OSError):  # The current folder may be gone.
            label.shape = sources.keep(digest, source, options, os.getcwd(), built_ns).shape
    return label
