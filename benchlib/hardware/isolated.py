"""An object in a process of its own, since a driver or a kernel can crash or hang.

The parent sends the name and the arguments of a method, and reads the answer, both as pickles.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from benchlib.model.errors import BenchlibError
from benchlib.runtime.children import cause_of_death, start_python
from benchlib.runtime.portable import writing_to_pipe

PATIENCE_S = 120.0
"""For a call to the driver of which nothing says how long it should take, such as a build."""

_ENVIRONMENT = {"BENCHLIB": "off", "PYOPENCL_NO_CACHE": "1"}


class Failure(BenchlibError):
    """A call raised an error, crashed or hung."""


class Isolated:
    """The parent's end. `module` is run as a program, and calls `serve`."""

    def __init__(self, module: str, cwd: Path | None = None, **changes: str) -> None:
        """The changes are to its environment. An empty one unsets the variable."""
        environment = os.environ | _ENVIRONMENT | changes
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = start_python(
            ["-W", "ignore", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            cwd=cwd,
            env={name: value for name, value in environment.items() if changes.get(name) != ""},
        )

    def call(self, method: str, *arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            with writing_to_pipe():
                pickle.dump((method, arguments), self._process.stdin)
                self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            answer = Failure(self._cause_of_death(self._process.wait()))
        if isinstance(answer, Failure):
            raise answer
        return answer

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()
        self._errors.close()

    def _cause_of_death(self, status: int) -> str:
        if cause := cause_of_death(status):
            return f"it crashed with {cause}"
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip()
        if hung := re.search(r"^Timeout \((\d+):(\d+):(\d+)", said, re.MULTILINE):
            hours, minutes, seconds = map(int, hung.groups())
            return f"it hung, and was stopped after {3600 * hours + 60 * minutes + seconds} s"
        return said.rpartition("\n")[2] or f"its process ended with status {status}"


def serve(target: object, driver_error: type[Exception]) -> None:
    """The child's end. It calls the methods of `target` until it is killed, or its parent is."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Drivers and kernels print.
    if sys.platform == "win32":
        import msvcrt

        msvcrt.SetErrorMode(msvcrt.SEM_NOGPFAULTERRORBOX)  # A crash must not wait for a click.
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Only our end interrupts the parent's read.
    while True:
        method, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = getattr(target, method)(*arguments)
        except (driver_error, BenchlibError, OSError, MemoryError) as error:
            answer = Failure(str(error).strip() or "the host has too little memory")
        pickle.dump(answer, answers)
        answers.flush()


@contextmanager
def watchdog(seconds: float = PATIENCE_S) -> Iterator[None]:
    """Ends the child if the block takes longer, which is the only way to stop a kernel."""
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
