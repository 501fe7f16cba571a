"""Which task a thread is running: one of asyncio or trio, or a greenlet.

A scheduler is asked only once the program has imported it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple


class Scheduler(NamedTuple):
    is_running: Callable[[], object]
    """Cheap, and None outside its tasks."""
    current_task: Callable[[], Any]
    lookup: tuple[Callable[..., object], ...]
    """`current_task` for the layer, which must run no Python code: see `cells.task_lookups`."""


def _greenlet(module: Any) -> Scheduler:
    current = module.getcurrent
    return Scheduler(lambda: current().parent, current, (current,))


def _asyncio(module: Any) -> Scheduler:
    loop, current = module._get_running_loop, module.current_task
    task_of = current if sys.version_info >= (3, 12) else module.tasks._current_tasks.get
    return Scheduler(loop, current, (loop, task_of))


def _trio(module: Any) -> Scheduler:
    current = partial(getattr, module._core._run.GLOBAL_RUN_CONTEXT, "task", None)
    return Scheduler(current, current, (current,))


# The innermost first: SQLAlchemy runs greenlets inside tasks, and trio can be asyncio's guest.
_KNOWN = {"greenlet": _greenlet, "trio": _trio, "asyncio": _asyncio}


def imported_schedulers() -> tuple[list[Scheduler], bool]:
    """They, and whether the list is complete: it is not while one is half imported."""
    found, complete = [], True
    for name, describe in _KNOWN.items():
        if (module := sys.modules.get(name)) is not None:
            try:
                found.append(describe(module))
            except AttributeError:
                complete = False
    return found, complete


def is_greenlet(task: object) -> bool:
    return isinstance(task, getattr(sys.modules.get("greenlet"), "greenlet", ()))


def name_of(task: Any) -> str:
    name = task.get_name() if hasattr(task, "get_name") else getattr(task, "name", None)
    return name if isinstance(name, str) else f"{type(task).__name__} {id(task):#x}"
