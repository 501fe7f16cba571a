"""The temporary folder in which the processes of one `benchlib run` leave their figures.

orders        what every process is to record
PID.started   a Python has started, and is missed if it leaves no run. If that pid is only a
              launcher's, the file holds the Python's own
PID-ID.run    its run, as of the latest checkpoint or its end. An `exec` gives it another ID
PID-ID.notes  what else the report needs to know of it. Written last, once the run is whole
ID.worker     a copy of a worker's run, which `benchlib.worker` has brought to its parent
"""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchlib.runtime import lineage, scratch
from benchlib.runtime.lineage import FAMILY
from benchlib.runtime.portable import when_not_in_use

TAP = "BENCHLIB_TAP"
"""Set by `benchlib tune`, which prints the table itself."""

_STARTUP = str(Path(__file__).with_name("startup"))


class Orders(NamedTuple):
    name: str
    """Like the next two, as in a `Program`."""
    folder: str
    package: str | None
    bill: list[str]
    recording: dict[str, Any]
    """The options of `reset`."""
    every_s: float | None
    id: str
    """That of the `Run`."""
    command: list[str]
    started_in: str
    own_files: list[str]
    """The outputs of which each process gets one."""
    source: bool = True
    """False under `--no-source`."""


class Family:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.orders = Orders(*json.loads((folder / "orders").read_bytes()))

    @classmethod
    def create(cls, orders: Orders) -> Family:
        folder = Path(tempfile.mkdtemp(prefix=scratch.prefix()))
        scratch.clear_abandoned(str(folder.parent))
        (folder / "orders").write_text(json.dumps(orders), encoding="ascii")
        return cls(folder)

    @classmethod
    def of_this_process(cls) -> Family:
        return cls(Path(os.environ[FAMILY]))

    def environment(self, own: Mapping[Any, Any]) -> dict[str, Any]:
        """That with which a Python joins the family."""
        given = {os.fsdecode(name): value for name, value in own.items()}
        theirs = os.fsdecode(given.get("PYTHONPATH", "")).split(os.pathsep)
        path = [_STARTUP, *(folder for folder in theirs if folder != _STARTUP)]
        return given | {
            FAMILY: str(self.folder),
            "PYTHONPATH": os.pathsep.join(path if theirs != [""] else path[:1]),
        }

    def note_start(self, pid: int) -> None:
        with suppress(OSError):  # The run has ended, and taken the folder along.
            (self.folder / f"{pid}.started").touch()

    def note_own_start(self) -> None:
        with suppress(OSError):
            file = self.folder / f"{lineage.pid_known_to_parent()}.started"
            file.write_bytes(b"%d" % os.getpid())

    def started(self) -> set[int]:
        return {int(file.read_bytes() or file.stem) for file in self.folder.glob("*.started")}

    def remove_folder(self) -> None:
        """Renamed first, or a child's checkpoint could keep it there, and its run be left in it."""
        with suppress(OSError):
            ended = when_not_in_use(lambda: self.folder.rename(f"{self.folder}_ended"))
            shutil.rmtree(ended, ignore_errors=True)
