"""Names for temporary files and folders, by which a later run knows those of a killed one."""

from __future__ import annotations

import os
import re
import shutil
import zlib
from contextlib import suppress

from benchlib.runtime import lineage, windows


def prefix() -> str:
    """This process's own, also after an `exec`."""
    return f"benchlib-{_machine()}-{os.getpid()}-"


def clear_abandoned(folder: str) -> None:
    """Only on this machine can we tell that a process is gone."""
    ours = re.compile(rf"\.?benchlib-{_machine()}-(\d{{1,9}})-\w+(\.tmp)?")
    with suppress(OSError):
        for found in filter(None, map(ours.fullmatch, os.listdir(folder))):
            if has_ended(int(found[1])):
                remove = os.unlink if found[2] else shutil.rmtree
                with suppress(OSError):
                    remove(os.path.join(folder, found[0]))


def has_ended(pid: int) -> bool:
    """/proc cannot tell: clusters mount it so that it hides other users' processes."""
    if windows.IS_WINDOWS:
        return windows.has_ended(pid)
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _machine() -> str:
    """Containers can share a host's name and its folders, but not its pids."""
    name = lineage.host()
    with suppress(OSError):
        name += os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(name)):08x}"
