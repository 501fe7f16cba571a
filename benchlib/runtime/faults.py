"""Keeps benchlib's own troubles from ending the user's program."""

from __future__ import annotations

import sys
import warnings
from contextlib import suppress

from benchlib.model.errors import BenchlibWarning
from benchlib.runtime.provenance import PLUMBING, origin

_warned: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    if topic in _warned:
        return
    _warned.add(topic)
    try:
        warnings.warn(f"benchlib: {message}", BenchlibWarning, stacklevel=2)
    except BenchlibWarning:  # The program runs with warnings as errors.
        tell(message)


def tell(message: str) -> None:
    """One line on stderr, if that is still open."""
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"benchlib: {message}\n")


def absorb(error: Exception) -> None:
    """Turn a fault of ours into a warning."""
    raise_unless_ours(error)
    warn_once("fault", f"some details are missing, after {type(error).__name__}: {error}")


def raise_unless_ours(error: Exception) -> None:
    """A signal handler can raise while benchlib's code happens to run. That exception is the
    program's, and is known by the handler's frame in its traceback: it is raised again.
    """
    trace = error.__traceback__
    while trace is not None:
        if origin(trace.tb_frame.f_code.co_filename) != PLUMBING:
            raise error
        trace = trace.tb_next
