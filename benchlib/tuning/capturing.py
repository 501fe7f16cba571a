"""Runs the program under the tap, and puts the launches that it captured in their folders."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from benchlib.model.errors import BenchlibError, FormatError
from benchlib.model.kinds import name_in_source
from benchlib.tuning import listener, trust
from benchlib.tuning.launch import Launch, is_edited, is_ours, read_launch
from benchlib.tuning.profile import Profile

_NO_BINARY_CACHES = {
    "PYOPENCL_NO_CACHE": "1",
    "CCACHE": "0",  # tinygrad's
    "CLESPERANTO_NO_CACHE": "1",
    "OPENCV_OPENCL_CACHE_ENABLE": "0",
}
"""A library that loads a binary from its cache never shows OpenCL the source."""


class Capture:
    def __init__(self, notes: Path, staging: Path) -> None:
        """Both are temporary. `staging` is on the disk on which the launches are to stay."""
        self._notes, self._staging = notes, staging

    def run(self, program: list[str], only: str | None) -> int:
        """Runs the program and returns its status. Ctrl-C ends only it, so it may be endless."""
        orders = json.dumps([only and name_in_source(only), str(self._staging.absolute())])
        (self._notes / listener.ORDERS).write_text(orders, encoding="ascii")
        command = [sys.executable, "-m", "benchlib", "run", "-o", str(self._notes / "run.json")]
        environment = {**_NO_BINARY_CACHES, **os.environ, "BENCHLIB_TAP": str(self._notes)}
        usual = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            return subprocess.call([*command, *program], env=environment, close_fds=False)
        finally:
            signal.signal(signal.SIGINT, usual)

    def saved_runs(self) -> list[str]:
        """The saved run of each of the program's processes."""
        return sorted(map(str, self._notes.glob("run*.json")))

    def costliest(self, name: str, profile: Profile) -> Path:
        """Of a kernel's captured launches, the one whose program and sizes took the most time."""
        staged: dict[Path, Launch] = {}
        for folder in self._staging.iterdir():
            with suppress(FormatError):  # The program ended while this one was being saved.
                if profile.name_of(launch := read_launch(folder)) == name:
                    staged[folder] = launch
        cost = {folder: profile.device_ns(launch) for folder, launch in staged.items()}
        refusal = self._refusal(name_in_source(name))
        if not staged or (refusal and 10 * max(cost.values()) < profile.kernels[name].device_ns):
            why = refusal or f"none of its launches was kept. Try --kernel {name}"
            raise BenchlibError(f"{name} was not captured: {why}.")
        folder = max(staged, key=cost.__getitem__)
        trust.vouch_for(folder, staged[folder])
        return folder

    def _refusal(self, name: str) -> str | None:
        with suppress(OSError, ValueError):
            notes = (self._notes / listener.REFUSALS).read_bytes().splitlines()
            return dict(map(json.loads, notes)).get(name)
        return None


def free_folder(parent: Path, name: str) -> Path:
    """A folder for this kernel's launch that holds no work of the user's."""
    stem = name[:100]  # tinygrad's names can be longer than a file's.
    folders = (parent / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    return next(f for f in folders if not is_edited(f) and not f.is_file() and not f.is_symlink())


def install(staged: Path, folder: Path) -> None:
    """Moves a staged launch into the folder, in place of any other. The user's files stay."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in folder.iterdir():
        if is_ours(file.name):
            file.unlink()
    for file in staged.iterdir():
        shutil.move(file, folder)
