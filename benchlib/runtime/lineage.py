"""What this process is called, and which one started it."""

import os
import sys


def process_name() -> str | None:
    """As `multiprocessing` names its children."""
    process = sys.modules.get("multiprocessing.process")
    return str(process.current_process().name) if process and started_by() else None


def parent_pid() -> int:
    """To the operating system, the parent may be only a fork server."""
    return started_by() or os.getppid()


def started_by() -> int | None:
    """The pid of its parent, if `multiprocessing` started it."""
    parent = getattr(sys.modules.get("multiprocessing"), "parent_process", lambda: None)()
    return parent.pid if parent else None
