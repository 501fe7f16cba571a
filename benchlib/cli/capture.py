"""The first half of `tune` and `explain`: runs a program, and fills a folder for each kernel."""

from __future__ import annotations

import argparse
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchlib.analysis.speedups import unknown
from benchlib.api import get_benchmark
from benchlib.cli import program
from benchlib.cli.inputs import load_merged
from benchlib.explaining import origins
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.render.text import takes_escapes, visible
from benchlib.runtime.faults import tell
from benchlib.tuning import folders
from benchlib.tuning.capturing import Capture
from benchlib.tuning.profile import Profile

DEFAULT_FOLDER = "tuning"


class Captured(NamedTuple):
    status: int
    """The program's if that failed, and 2 if no kernel could be captured."""
    launches: dict[Path, Profile]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kernel", metavar="NAME", help="this one, and not the costliest")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        help=f"with --kernel, the launch's folder; else it gets one for each kernel "
        f"(default: {DEFAULT_FOLDER}/NAME)",
    )
    program.configure(parser)


def capture(arguments: argparse.Namespace) -> Captured:
    flag, words = program.chosen(arguments)
    output = Path(arguments.output or DEFAULT_FOLDER)
    is_exact = bool(arguments.kernel and arguments.output)
    if is_exact and (file := folders.in_the_way(output)):
        raise BenchlibError(f"this would replace {file}, which is yours. Choose another with -o.")
    if not get_benchmark().enabled:
        raise BenchlibError("BENCHLIB is off, so no kernel can be captured")

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # To clear up.
    is_new = not output.exists()
    output.mkdir(parents=True, exist_ok=True)
    try:
        with folders.temporary() as notes, folders.temporary(output) as staging:
            run = Capture(notes, staging)
            status = run.run([flag, *words], arguments.kernel)
            status = 128 - status if status < 0 else status
            if not run.saved_runs():
                if status != 2:  # `benchlib run` has said why it could not start.
                    tell("no kernel was captured, since the program left no profile")
                return Captured(status or 2, {})
            snapshot = load_merged(run.saved_runs())
            profile, filled = run.profile(snapshot), {}
            for name in _chosen(profile, arguments.kernel, snapshot):
                try:
                    staged = run.launches(name, profile)
                except BenchlibError as refusal:
                    tell(visible(str(refusal)))
                    continue
                is_free = is_exact and folders.claim(output)  # The program writes too.
                folder = output if is_free else folders.free_folder(output, name)
                origins.note(staged[0], run.files(), run.sources())
                folders.install(staged, folder)
                filled[folder] = profile
            return Captured(status or (0 if filled else 2), filled)
    finally:
        if is_new:
            with suppress(OSError):  # It is not empty.
                output.rmdir()


def _chosen(profile: Profile, name: str | None, snapshot: Snapshot) -> list[str]:
    if name in profile.kernels or (profile.kernels and name is None):
        return [name] if name else profile.costliest()
    missing = "no kernel was captured, since benchlib saw no launch."
    if name and profile.kernels:
        missing = str(unknown("kernel", name, profile.kernels))
    for process in snapshot.processes:
        if process.why_uncompiled and "wrappers" in (process.sources or ()):
            missing += f" It cannot see a native library's kernels: {process.why_uncompiled}."
            break
    raise BenchlibError(missing)


def show_progress(text: str) -> None:
    if takes_escapes(sys.stderr):
        sys.stderr.write(f"\r{visible(text)[: shutil.get_terminal_size().columns - 1]}\x1b[K")
        sys.stderr.flush()
