"""Notes each kernel's arguments as they are set, in the bytes that pyopencl gives the driver.

It keeps only handles, so buffers are freed, or go back to their pool, when they would have.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyopencl as cl

from benchlib.runtime.faults import raise_unless_ours
from benchlib.tuning.tap.call import Tapped
from benchlib.tuning.tap.wrappers.telling import (
    after,
    after_init,
    is_listening,
    on_handing_out,
    tell,
)

_UNSEEN, _SVM = Tapped(None), Tapped("svm")
_WORD = struct.Struct("P")
_SVM_POINTER = getattr(cl, "SVMPointer", ())  # OpenCL 1.2 has none.
_C_TYPES: dict[bytes, Any] = {
    **dict.fromkeys((b"c", b"b", b"B"), ctypes.c_byte),
    **dict.fromkeys((b"h", b"H"), ctypes.c_short),
    **dict.fromkeys((b"i", b"I"), ctypes.c_int),
    **dict.fromkeys((b"l", b"L"), ctypes.c_long),
    b"f": ctypes.c_float,
    b"d": ctypes.c_double,
}

_by_handle: dict[bytes, Tapped] = {}
"""The buffers whose handles the program has read. It may pass one as if it were a number."""


def install() -> None:
    setters: dict[str, tuple[Callable[..., Tapped], int]] = {
        "set_arg": (_anything, 2),
        "_set_arg_multi": (_anything, 2),
        "_set_arg_null": (lambda: _anything(None), 1),
        "_set_arg_svm": (_anything, 2),
        "_set_arg_buf": (_value, 2),
        "_set_arg_buf_multi": (_value, 2),
        "_set_arg_buf_pack_multi": (_packed, 3),
    }
    kernel: Any = cl.Kernel
    for name, (read, width) in setters.items():
        if original := getattr(kernel, name, None):
            setattr(kernel, name, _setting(original, read, width, name.endswith("_multi")))
    if hasattr(kernel, "clone"):
        kernel.clone = after(kernel.clone, _note_clone)
    for name in "get_sub_region", "__getitem__":
        setattr(cl.Buffer, name, after(getattr(cl.Buffer, name), _note_view))
    after_init(cl.Image, _note_view)
    on_handing_out(kernel, _note_kernel_handed_out)
    on_handing_out(cl.MemoryObjectHolder, _note_memory_handed_out)


def for_launch(kernel: Any) -> tuple[Tapped, ...]:
    """Once native code may have the kernel, an argument is known only until the next launch."""
    arguments = tuple(_noted(kernel))
    if "_benchlib_handed_out" in vars(kernel):
        del kernel._benchlib_arguments
    return arguments


def _noted(kernel: Any) -> list[Tapped]:
    arguments: list[Tapped] | None = vars(kernel).get("_benchlib_arguments")
    if arguments is None:
        arguments = kernel._benchlib_arguments = [_UNSEEN] * kernel.num_args
    return arguments


def _note_clone(clone: Any, kernel: Any) -> None:
    clone._benchlib_arguments = list(for_launch(kernel))


def _note_kernel_handed_out(kernel: Any) -> None:
    vars(kernel).pop("_benchlib_arguments", None)
    if "_benchlib_handed_out" not in vars(kernel):
        kernel._benchlib_handed_out = True
        tell("note_unseen", [kernel.function_name])


def _note_memory_handed_out(memory: Any) -> None:
    tapped = _memory(memory)
    _by_handle[tapped.value] = tapped


def _setting(
    original: Callable[..., None], read: Callable[..., Tapped], width: int, is_multi: bool
) -> Callable[..., None]:
    """Wraps a method that takes an index and what `read` needs, `width` values in all.

    A "multi" one takes a tuple of any number of those, one after the other.
    """

    @functools.wraps(original)
    def set_arguments(kernel: Any, *args: Any, **kwargs: Any) -> None:
        try:
            original(kernel, *args, **kwargs)
        except BaseException:
            if is_multi:  # It has set some.
                vars(kernel).pop("_benchlib_arguments", None)
            raise
        if kwargs:
            args += tuple(kwargs[name] for name in ("arg_index", "arg") if name in kwargs)
        if not is_listening():
            _note(_noted(kernel), args[0] if is_multi else args, read, width)

    return set_arguments


def _note(
    noted: list[Tapped], given: tuple[Any, ...], read: Callable[..., Tapped], width: int
) -> None:
    for at in range(0, len(given), width):
        try:
            noted[given[at]] = read(*given[at + 1 : at + width])
        except Exception as error:
            noted[given[at]] = _UNSEEN
            raise_unless_ours(error)


def _anything(given: Any) -> Tapped:
    if isinstance(given, cl.MemoryObjectHolder):
        return _memory(given)
    if given is None:
        return Tapped("value", _WORD.pack(0))
    if isinstance(given, cl.LocalMemory):
        return Tapped("local", _WORD.pack(given.size))
    if isinstance(given, cl.Sampler):
        return Tapped("sampler", _WORD.pack(given.int_ptr))
    return _SVM if isinstance(given, _SVM_POINTER) else _value(given)


def _memory(memory: Any) -> Tapped:
    """Its number is the handle of the object that holds its bytes."""
    tapped: Tapped | None = getattr(memory, "_benchlib_tapped", None)
    if tapped is None:
        parent = memory.associated_memobject
        number = memory.int_ptr if parent is None else _memory(parent).number
        tapped = Tapped("memory", _WORD.pack(memory.int_ptr), number)
        with suppress(AttributeError):  # An old pool's buffer has no `__dict__`.
            memory._benchlib_tapped = tapped
    return tapped


def _note_view(view: Any, *_: Any, **__: Any) -> None:
    """As it is made: Intel's runtime does not answer for a parent that the program has dropped."""
    _memory(view)


def _value(given: Any) -> Tapped:
    value = memoryview(given).tobytes("A")
    return _by_handle.get(value) or Tapped("value", value)


def _packed(letter: bytes, number: Any) -> Tapped:
    return _value(_C_TYPES[letter](float(number) if letter in b"fd" else int(number)))
