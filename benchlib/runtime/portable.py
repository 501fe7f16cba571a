"""Files, pipes and command lines, where Windows differs."""

from __future__ import annotations

import errno
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from benchlib.runtime.originals import time
from benchlib.runtime.windows import IS_WINDOWS

T = TypeVar("T")

_PAUSES_S = (0.001, 0.003, 0.01, 0.03, *[0.1] * 20) if IS_WINDOWS else ()


def when_not_in_use(action: Callable[[], T]) -> T:
    """Windows refuses to rename a file that is open, as in a reader or a virus scanner."""
    for pause_s in _PAUSES_S:
        with suppress(PermissionError):
            return action()
        time.sleep(pause_s)
    return action()


@contextmanager
def writing_to_pipe() -> Iterator[None]:
    """Raises `BrokenPipeError` if the reader has gone, which Windows calls an invalid argument."""
    try:
        yield
    except OSError as error:
        if IS_WINDOWS and error.errno == errno.EINVAL:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
        raise


def command_line(words: Iterable[object]) -> str:
    """The words as a user would type them into this system's shell."""
    return " ".join(map(_quoted_for_windows if IS_WINDOWS else shlex.quote, map(str, words)))


def _quoted_for_windows(word: str) -> str:
    if re.fullmatch(r"[\w#+=:./\\-]+", word):
        return word
    escaped = re.sub(r'(\\*)("|\Z)', lambda match: 2 * match[1] + (match[2] and r"\""), word)
    return f'"{escaped}"'
