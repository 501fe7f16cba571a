"""Knows whether a user event may be holding commands back, so that waiting could hang."""

from __future__ import annotations

from typing import Any

import pyopencl as cl

from benchlib.tuning.tap.wrappers.telling import after, after_init

_unset: dict[int, Any] = {}
"""A reference of our own to each, by its handle."""


def install() -> None:
    cls: Any = cl.UserEvent
    after_init(cls, _note_made)
    cls.set_status = after(cls.set_status, _note_set)


def _note_made(event: Any, *_: Any, **__: Any) -> None:
    _unset[event.int_ptr] = cl.Event.from_int_ptr(event.int_ptr)


def _note_set(result: None, event: Any, *_: Any, **__: Any) -> None:
    _unset.pop(event.int_ptr, None)


def may_hold_back() -> bool:
    """Native code's wait lists cannot be seen, so any counts that is unset and still in use."""
    for handle, event in list(_unset.items()):
        if event.command_execution_status > 0 and event.reference_count > 1:
            return True
        _unset.pop(handle, None)
    return False
