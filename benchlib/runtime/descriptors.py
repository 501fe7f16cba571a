"""File descriptors in a process whose program may close any of them, and reuse its number."""

from __future__ import annotations

import io
import os
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TextIO

_FIRST_NUMBER = 255
"""Of our copies, so that the program's files get the numbers that they would have had."""


class Descriptor:
    """A number, and the file that it stood for at first."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._file = os.fstat(number)

    def copy(self) -> Descriptor:
        """One that no other program inherits."""
        with suppress(ImportError, OSError):  # On Windows, or under a low limit on open files.
            import fcntl

            return Descriptor(fcntl.fcntl(self.number, fcntl.F_DUPFD_CLOEXEC, _FIRST_NUMBER))
        return Descriptor(os.dup(self.number))

    def is_intact(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.number), self._file)
        except OSError:
            return False

    def close(self) -> None:
        if self.is_intact():
            os.close(self.number)


_stderr: list[Descriptor] | None = None


def remember_stderr(*, keep_open: bool) -> None:
    """From now on, what benchlib has to say stays out of wherever the program points stderr."""
    global _stderr
    _stderr = []
    with suppress(OSError):
        _stderr.append(Descriptor(2))
        if keep_open:
            _stderr.append(_stderr[0].copy())


def stderr() -> AbstractContextManager[TextIO]:
    if _stderr is None:
        return nullcontext(sys.stderr or io.StringIO())
    with suppress(OSError, ValueError, AttributeError):
        sys.__stderr__.flush()  # type: ignore[union-attr]
    intact = [descriptor.number for descriptor in _stderr if descriptor.is_intact()]
    if not intact and not os.get_inheritable(2):
        raise OSError("a file that the program opened has taken the number of stderr")
    encoding = getattr(sys.__stderr__, "encoding", "utf-8")
    return open(
        min(intact, default=2), "w", encoding=encoding, errors="backslashreplace", closefd=False
    )


def _close_copy() -> None:
    """A daemon that held it would keep the reader of a pipe waiting."""
    if _stderr and _stderr[1:]:
        _stderr.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_copy)
