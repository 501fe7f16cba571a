"""`benchlib tune`: runs a program once, and then experiments on its costliest kernels."""

from __future__ import annotations

import argparse
import shlex
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

from benchlib.analysis.speedups import unknown
from benchlib.api import get_benchmark
from benchlib.cli import program
from benchlib.cli.inputs import load_merged
from benchlib.hardware.isolated import Failure
from benchlib.integrations.outputs import seconds
from benchlib.model.errors import BenchlibError
from benchlib.model.units import count
from benchlib.render.text import emit, visible
from benchlib.runtime import compiled
from benchlib.runtime.faults import tell
from benchlib.tuning import answer
from benchlib.tuning.capturing import Capture, free_folder, install
from benchlib.tuning.launch import KERNEL, is_edited
from benchlib.tuning.profile import Profile
from benchlib.tuning.replayer import Replayer, Trial
from benchlib.tuning.search import Findings, Gain, Search

DEFAULT_FOLDER = "tuning"
MAX_KERNELS = 3
LEAST_SHARE = 0.1
"""Of all kernels' time, for a kernel to be tuned unasked."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kernel", metavar="NAME", help="tune this one, and not the costliest")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        help=f"with --kernel, the launch's folder; else it gets one for each kernel "
        f"(default: {DEFAULT_FOLDER}/NAME)",
    )
    parser.add_argument("--seconds", default="60", help="how long to search, in all (default: 60)")
    program.configure(parser)


def execute(arguments: argparse.Namespace) -> int:
    """The status is the program's if that failed, and 2 if no kernel could be captured."""
    limit_s, (flag, words) = seconds(arguments.seconds), program.chosen(arguments)
    output = Path(arguments.output or DEFAULT_FOLDER)
    is_exact = bool(arguments.kernel and arguments.output)
    if is_exact and is_edited(output):
        raise BenchlibError(f"{output} holds an edited {KERNEL} or launch. Choose another with -o.")
    if not get_benchmark().enabled:
        raise BenchlibError("BENCHLIB is off, so no kernel can be captured")

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # To clear up.
    is_new = not output.exists()
    output.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory() as notes, TemporaryDirectory(prefix=".", dir=output) as staging:
            capture = Capture(Path(notes), Path(staging))
            status = capture.run([flag, *words], arguments.kernel)
            status = 128 - status if status < 0 else status
            if not capture.saved_runs():
                if status != 2:  # `benchlib run` has said why it could not start.
                    tell("nothing was tuned, since the program left no profile")
                return status or 2
            profile = Profile(load_merged(capture.saved_runs()))
            profile.show(sys.stderr)
            folders = []
            for name in _chosen(profile, arguments.kernel):
                try:
                    staged = capture.costliest(name, profile)
                except BenchlibError as refusal:
                    tell(visible(str(refusal)))
                else:
                    folders.append(output if is_exact else free_folder(output, name))
                    install(staged, folders[-1])
        deadline = monotonic() + limit_s
        for done, folder in enumerate(folders):
            _tune(folder, profile, (deadline - monotonic()) / (len(folders) - done))
        return status or (0 if folders else 2)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        if is_new:
            with suppress(OSError):  # It is not empty.
                output.rmdir()


def _chosen(profile: Profile, name: str | None) -> list[str]:
    if compiled.load("benchlib.intercept._layer") is None:
        raise BenchlibError(
            "no kernel was captured: that takes benchlib's layer, which is built only when "
            "benchlib is installed on 64-bit Linux with a C compiler"
        )
    if not profile.kernels:
        raise BenchlibError("nothing was tuned, since the program launched no kernel")
    if name is not None:
        if name not in profile.kernels:
            raise unknown("kernel", name, profile.kernels)
        return [name]
    costliest, *others = profile.kernels.values()
    least_ns = LEAST_SHARE * sum(kernel.device_ns for kernel in profile.kernels.values())
    return [costliest.name, *(k.name for k in others[: MAX_KERNELS - 1] if k.device_ns >= least_ns)]


def _tune(folder: Path, profile: Profile, limit_s: float) -> None:
    deadline = monotonic() + limit_s
    replayer = Replayer(folder, patience_s=min(max(limit_s / 5, 2), 10))
    launch = replayer.launch
    found = Findings(Gain(launch.original, 1))

    def show_progress(trials: list[Trial]) -> None:
        left_s = max(deadline - monotonic(), 0)
        _progress(f"Tuning {launch.name}: {count(len(trials), 'trial')}, up to {left_s:.0f} s more")

    show_progress([])
    try:
        with replayer:
            if why := answer.obstacle(replayer.baseline):
                lines = [f"{answer.subject(launch, profile)} cannot be tuned, since {why}."]
            else:
                found = Search(replayer, deadline, show_progress).run()
                lines = list(answer.sentences(launch, replayer.baseline, found, profile))
    except Failure as failure:
        lines = f"{answer.subject(launch, profile)} cannot be replayed: {failure}".splitlines()
    finally:
        _progress("")
    answer.save(folder, found)
    command = f"benchlib replay {shlex.quote(str(folder))}"
    if launch.has_source:
        lines.append(f"To try a change of your own, edit {folder / KERNEL} and run: {command}")
    else:
        lines.append(f"OpenCL was given only a binary, so only sizes can be tried: {command}")
    emit("\n" + "\n  ".join(map(visible, lines)), sys.stdout)


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        sys.stderr.write(f"\r{visible(text)[: shutil.get_terminal_size().columns - 1]}\x1b[K")
        sys.stderr.flush()
