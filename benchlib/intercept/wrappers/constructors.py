"""Wraps the `__init__` of a pyopencl class, and leaves the class itself in place."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

# Where CPython keeps these in a type, counted in pointers from the end of its header.
_TP_BASES, _TP_MRO, _TP_VECTORCALL = 39, 40, 47


def wrap_init(cls: Any, wrapper: Callable[..., None]) -> None:
    """Have `wrapper(original, self, *args, **kwargs)` initialise `cls`.

    From pyopencl 2026.1.3 on, nanobind gives a class a `tp_vectorcall` that goes straight to the
    C++ constructor and skips a patched `__init__`. With that slot empty, Python takes its usual
    way. A subclass or a stand-in would break `isinstance`, `match` and `singledispatch`.
    """
    header = object.__basicsize__ + ctypes.sizeof(ctypes.c_ssize_t)
    slots = (ctypes.c_void_p * (_TP_VECTORCALL + 1)).from_address(id(cls) + header)
    if (slots[_TP_BASES], slots[_TP_MRO]) != (id(cls.__bases__), id(cls.__mro__)):
        raise TypeError("this interpreter lays out types in an unknown way")
    original = cls.__init__

    @functools.wraps(original)
    def __init__(*args: Any, **kwargs: Any) -> None:
        wrapper(original, *args, **kwargs)

    cls.__init__ = __init__
    slots[_TP_VECTORCALL] = None
