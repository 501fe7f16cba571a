"""Tells the listener what the program does, and keeps the listener's own calls apart from that."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from benchlib.intercept.wrappers.callers import unrecorded
from benchlib.intercept.wrappers.constructors import wrap_init
from benchlib.runtime.faults import absorb
from benchlib.runtime.originals import get_ident
from benchlib.runtime.provenance import package_of

Listener = Callable[..., bool]

listener: Listener = lambda *_: False  # noqa: E731 - `install` replaces it.
has_time = False
"""The listener's latest answer: whether it wants to be shown every launch."""


def tell(event: str, *details: object) -> None:
    global has_time
    try:
        unrecorded.add(get_ident())
        has_time = listener(event, *details)
    finally:
        unrecorded.discard(get_ident())


def is_listening() -> bool:
    """Whether this thread is in the listener, so that a call is not the program's."""
    return get_ident() in unrecorded


def _call_safely(note: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    if not is_listening():
        try:
            note(*args, **kwargs)
        except Exception as error:
            absorb(error)


def after(original: Callable[..., Any], note: Callable[..., None]) -> Callable[..., Any]:
    """`original`, and then `note(result, *arguments)` if the program's call has succeeded."""

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        _call_safely(note, result, *args, **kwargs)
        return result

    return wrapper


def after_init(cls: Any, note: Callable[..., None]) -> None:
    """Calls `note(self, *arguments)` for each object that the program makes."""

    def make(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        _call_safely(note, *args, **kwargs)

    wrap_init(cls, make)


def on_handing_out(cls: Any, note: Callable[[Any], None]) -> None:
    """Calls `note` with an object whose `int_ptr` the program reads, as for a native library."""
    original = cls.int_ptr

    def int_ptr(self: Any) -> Any:
        handle, reader = original.fget(self), sys._getframe().f_back
        if not reader or package_of(reader.f_code.co_filename) not in ("benchlib", "pyopencl"):
            _call_safely(note, self)
        return handle

    cls.int_ptr = property(int_ptr, doc=original.__doc__)
