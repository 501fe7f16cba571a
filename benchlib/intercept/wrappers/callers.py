"""Who is calling a wrapper."""

from __future__ import annotations

import sys
from types import FrameType

from benchlib.intercept import stream
from benchlib.intercept.records import Caller
from benchlib.runtime import cells, threads
from benchlib.runtime.originals import get_ident
from benchlib.runtime.provenance import INNER_FRAMES, OUTER_FRAMES, describe, ends_of_stack

MAX_CACHED = 4_096

_cache: dict[object, tuple[Caller, object]] = {}
"""Each with its code objects, which must outlive a key that holds their `id`."""
unrecorded: set[int] = set()
"""The threads that are capturing a launch just now, whose calls are not the program's."""


def current() -> Caller | None:
    """None if this call is not to be recorded."""
    account = stream.current_account()
    if account == cells.UNBILLED and not stream.settings.everything:
        return None
    if unrecorded and get_ident() in unrecorded:
        return None
    key = [account, thread := threads.current()]
    frame: FrameType | None = sys._getframe(2)
    for _ in range(INNER_FRAMES + OUTER_FRAMES):
        if frame is None:
            break
        key += id(frame.f_code), frame.f_lasti
        frame = frame.f_back
    if (known := _cache.get(tuple(key))) is None:
        if len(_cache) >= MAX_CACHED:
            _cache.clear()
        frames = ends_of_stack(sys._getframe(2))
        caller = Caller(account, thread.ident, thread.name, tuple(map(describe, frames)))
        known = caller, [frame.f_code for frame in frames]
        if frame is None:  # Else the key lacks the outer frames.
            _cache[tuple(key)] = known
    return known[0]
