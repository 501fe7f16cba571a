"""What this process is called, and which one started it."""

import os
import sys
from collections.abc import Callable
from importlib import import_module

from benchlib.runtime import windows


def host() -> str:
    """`platform.node` would start a shell on Windows, or ask WMI."""
    return str(import_module("_socket").gethostname())


FAMILY = "BENCHLIB_FAMILY"
"""The variable in which `benchlib run` names its folder to the processes that it records."""


def process_name() -> str | None:
    """As `multiprocessing` names its children."""
    process = sys.modules.get("multiprocessing.process")
    return str(process.current_process().name) if process and started_by() else None


def parent_pid() -> int:
    """To the operating system, the parent may be only a fork server or a launcher."""
    return started_by() or (windows.ancestors()[-1] if windows.IS_WINDOWS else os.getppid())


def pid_known_to_parent() -> int:
    """On Windows, a virtual environment's python.exe is a launcher, with a pid of its own."""
    return windows.ancestors()[-2] if windows.IS_WINDOWS else os.getpid()


def started_by() -> int | None:
    """The pid of its parent, if `multiprocessing` started it."""
    parent = getattr(sys.modules.get("multiprocessing"), "parent_process", lambda: None)()
    return parent.pid if parent else None


def is_our_command() -> bool:
    """Whether this process is `benchlib ...`, and so no program to report on."""
    started_as = sys.orig_argv[-len(sys.argv) :][:1] if getattr(sys, "argv", None) else []
    return any(os.path.basename(word) in ("benchlib", "benchlib.exe") for word in started_as)


def at_end_of_worker(callback: Callable[[], None]) -> None:
    """A forked child of `multiprocessing` leaves by `os._exit`, and runs only its finalizers.

    Call it in such a child, or just after the fork, when it is about to clear them.
    """
    if (util := sys.modules.get("multiprocessing.util")) is None:
        return

    def register(_: object = None) -> None:
        util.Finalize(None, callback, exitpriority=-1000)

    if started_by() is not None:
        register()
    util.register_after_fork(sys.modules[__name__], register)
