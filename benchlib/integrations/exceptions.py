"""What a report says of the exceptions that end a program or its threads."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from traceback import walk_tb
from typing import Any

from benchlib.model.process import FailedThread
from benchlib.model.redaction import OPENCL_STATUS
from benchlib.model.source import Source
from benchlib.runtime.provenance import USER, origin

MAX_MESSAGE = 300
MAX_THREADS = 100

_COMPILERS_ERRORS = (
    r"^.*?:(\d+):\d+: (?:fatal )?error: (.+)",  # Clang's own form.
    r"^error: .*?:(\d+):\d+(?: <Spelling=.*?>)?: (.+)",  # PoCL's.
    r"^.*?(?:, line |\()(\d+)\)?: (?:catastrophic )?error: (.+)",  # Of compilers built on EDG.
)


def describe(error: BaseException) -> dict[str, Any]:
    """The fields of a `Process`, or of a `FailedThread`, that this exception has ended."""
    places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
    own = [Source(file, line) for file, line in places if line and origin(file) == USER]
    message = None
    with suppress(Exception):  # It may have none, or a `__str__` that fails.
        message = summary(str(error))[:MAX_MESSAGE]
    return {"ended": type(error).__name__, "error": message, "error_at": own[-1] if own else None}


def summary(message: str) -> str:
    """Its first line. That of a failed build says nothing, so it gets the first error instead."""
    first = message.strip().splitlines()[0]
    if status := re.search(OPENCL_STATUS, first):
        for pattern in _COMPILERS_ERRORS:
            if error := re.search(pattern, message, re.MULTILINE):
                return f"{status[0]}, in line {error[1]}: {error[2].strip()}"
    return first


def watch_threads(failed: list[FailedThread]) -> None:
    """Add each thread that an exception ends to this list.

    `threading.excepthook` is the program's to replace, so this wraps what calls that.
    """
    if (make := getattr(threading, "_make_invoke_excepthook", None)) is None:
        return

    def make_watching() -> Callable[[threading.Thread], None]:
        invoke = make()

        def note_and_invoke(thread: threading.Thread) -> None:
            with suppress(Exception):  # Python may be shutting down.
                error = sys.exc_info()[1]
                if error and not isinstance(error, SystemExit) and len(failed) < MAX_THREADS:
                    failed.append(FailedThread(str(thread.name), **describe(error)))
            invoke(thread)

        return note_and_invoke

    threading._make_invoke_excepthook = make_watching  # type: ignore[attr-defined]
