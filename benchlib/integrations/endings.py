"""How a Python process ends: without its exit handlers, by an exception, with a status."""

from __future__ import annotations

import functools
import operator
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from traceback import walk_tb
from typing import Any, NoReturn

from benchlib.model.source import Source
from benchlib.runtime.background import watch
from benchlib.runtime.provenance import USER, origin

NOT_SAVED = 120
"""The status of a program that went well, but whose run is lost. Python's, if a flush fails."""
MAX_MESSAGE = 300
PYTHON = re.compile(r"python[\d.]*t?")


def before_os_exit(report: Callable[[int], int]) -> None:
    """That is how a forked `multiprocessing` child ends. `report` may change the status."""
    leave = os._exit

    def _exit(status: int) -> NoReturn:
        status = operator.index(status)
        try:
            status = report(status)
        finally:
            leave(status)

    _replace(_exit)


def round_exec(
    replacing: Callable[[bool], AbstractContextManager[None]],
    follow: Callable[[Mapping[Any, Any]], Mapping[Any, Any]],
) -> None:
    """`replacing` is told whether Python goes on, and `follow` gives that its environment."""
    real_execv, real_execve = os.execv, os.execve

    def context(path: Any, argv: Any) -> AbstractContextManager[None]:
        # `execvp` tries each folder of PATH.
        can_start = isinstance(path, int) or (os.path.isfile(path) and os.access(path, os.X_OK))
        return replacing(_leads_to_python(argv)) if can_start else nullcontext()

    def execv(path: Any, argv: Any, /) -> None:
        with context(path, argv):
            real_execv(path, argv)

    def execve(path: Any, argv: Any, env: Any) -> None:
        with context(path, argv):
            real_execve(path, argv, follow(env) if _leads_to_python(argv) else env)

    _replace(execv)
    _replace(execve)


def _leads_to_python(argv: Sequence[Any]) -> bool:
    """Directly, as a script, or through a command such as `numactl`."""
    names = [os.path.basename(os.fsdecode(word)) for word in argv] or [""]
    is_script = names[0].endswith(".py") or names[:1] == [*map(os.path.basename, sys.argv[:1])]
    return is_script or any(map(PYTHON.fullmatch, names))


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """As a function of C, it becomes no method in a class, and is pickled by its name."""

    def __reduce__(self) -> str:
        return self.__name__


def _replace(function: Callable[..., object]) -> None:
    """So that a test such as `os.execve in os.supports_fd` holds."""
    original = getattr(os, function.__name__)
    replacement = _Builtin(functools.wraps(original)(function))
    replacement.__module__ = "os"
    if original in os.supports_fd:
        os.supports_fd.add(replacement)
    setattr(os, function.__name__, replacement)


def describe(error: BaseException) -> dict[str, Any]:
    """The fields of a `Process` that this exception has ended."""
    places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
    own = [Source(file, line) for file, line in places if line and origin(file) == USER]
    message = None
    with suppress(Exception):  # It may have none, or a `__str__` that fails.
        message = str(error).strip().splitlines()[0][:MAX_MESSAGE]
    return {"error": message, "error_at": own[-1] if own else None}


def fail_at_exit(status_may_be_0: bool) -> None:
    """From an exit handler, turn a status of 0 into `NOT_SAVED`."""
    if hasattr(watch, "fail_at_exit"):
        watch.fail_at_exit(NOT_SAVED)
    elif status_may_be_0:
        sys.stderr = _FailingFlush(sys.stderr)


class _FailingFlush:
    """Short of `os._exit`, which would lose what the program's open files have not yet written."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()
        raise OSError("the run was not saved")
