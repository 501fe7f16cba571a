"""The program's threads, as the operating system has them, whatever gevent makes of them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from struct import Struct
from typing import Any
from weakref import WeakValueDictionary

from benchlib.runtime import cells
from benchlib.runtime.originals import get_ident, thread

MAX_NAMES = 10_000

names: dict[int, object] = {}
"""By native id, the names of threads that have called OpenCL. native/callers.c adds to it."""
_TRACK = Struct("Q?")


class Thread:
    def __init__(self, ident: int, native_id: int, name: str) -> None:
        self.ident = ident
        self.native_id = native_id
        self.name = name
        self.cell = cells.cell(cells.DEFAULT)
        self.task_cells: dict[int, memoryview] = {}
        """Those of its tasks that are in a block, by their `id`."""
        self.sampled = cells.cell(cells.DEFAULT)
        """The account that gets its wall time: its own, or that of the only task in a block."""
        self.waiting = cells.cell(0)
        """1 while it is in a wait that Python code records, which is not to be sampled."""
        self.waited_ns = 0
        """In all such waits that have ended."""
        _known[ident] = self


_known: WeakValueDictionary[int, Thread] = WeakValueDictionary()


def known() -> list[Thread]:
    """Those that have used benchlib, and have not ended."""
    return [each for reference in _known.valuerefs() if (each := reference()) is not None]


def _main() -> Thread:
    first = threading.main_thread()
    if threading.current_thread() is first:
        return Thread(get_ident(), thread.get_native_id(), first.name)
    return Thread(first.ident or 0, first.native_id or 0, first.name)


main = _main()
on_first_use: list[Callable[[Thread], None]] = []
"""Each is called on a thread as that first uses benchlib."""
_local = thread._local()


def current() -> Thread:
    found: Thread | None = getattr(_local, "thread", None)
    if found is None:
        ident = get_ident()
        is_main = ident == main.ident
        found = main if is_main else Thread(ident, thread.get_native_id(), name_of(ident))
        _local.thread = found
        for callback in on_first_use:
            callback(found)
    return found


def listed(ident: int) -> Any:
    """Without `current_thread`, which would add a native library's thread to `threading`."""
    return getattr(threading, "_active", {}).get(ident)


def name_of(ident: int) -> str:
    """A subclass may have given `name` another meaning."""
    return f"thread {ident:#x}" if (found := listed(ident)) is None else str(found._name)


def remembered_name(ident: int, native_id: int) -> str:
    """The name of a thread that may have ended by now, and left its ident to another."""
    if native_id and native_id not in names:
        for reference in threading._dangling.data.copy():  # type: ignore[attr-defined]
            if (found := reference()) is not None and found._native_id == native_id:
                names[native_id] = found._name
    while len(names) > MAX_NAMES:
        names.pop(next(iter(names)), None)
    return str(names.get(native_id, f"thread {ident:#x}"))


def pack_track(owner: Thread, task: str | None) -> bytes:
    name = owner.name if task is None else task
    return _TRACK.pack(owner.ident, task is not None) + name.encode(errors="surrogatepass")


def unpack_track(packed: bytes) -> tuple[int, str, bool]:
    ident, is_task = _TRACK.unpack_from(packed)
    return ident, packed[_TRACK.size :].decode(errors="surrogatepass"), is_task


def _become_main_in_child() -> None:
    global main
    main = current()
    main.native_id = thread.get_native_id()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_become_main_in_child)
