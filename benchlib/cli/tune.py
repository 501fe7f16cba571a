"""`benchlib tune`: runs a program once, and then experiments on its costliest kernels."""

from __future__ import annotations

import argparse
import shlex
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from time import monotonic

from benchlib.analysis.speedups import unknown
from benchlib.api import get_benchmark
from benchlib.cli import program
from benchlib.cli.inputs import load_merged
from benchlib.hardware.isolated import Failure
from benchlib.integrations.outputs import seconds
from benchlib.model.errors import BenchlibError
from benchlib.model.units import count, duration
from benchlib.render.text import emit, visible
from benchlib.runtime import compiled
from benchlib.runtime.faults import tell
from benchlib.tuning import folders
from benchlib.tuning.answer import Answer, as_json, subject
from benchlib.tuning.capturing import Capture
from benchlib.tuning.checking import check
from benchlib.tuning.launch import KERNEL
from benchlib.tuning.outcome import Outcome, to_check
from benchlib.tuning.profile import Profile
from benchlib.tuning.replayer import Replayer
from benchlib.tuning.search import Gain, Search
from benchlib.tuning.trials import Trial

DEFAULT_FOLDER = "tuning"
OVERTIME = 1.2
"""Taking this many times as long as was asked needs a reason."""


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
    if is_exact and (file := folders.in_the_way(output)):
        raise BenchlibError(f"tune would replace {file}, which is yours. Choose another with -o.")
    if not get_benchmark().enabled:
        raise BenchlibError("BENCHLIB is off, so no kernel can be captured")
    if compiled.load("benchlib.intercept._layer") is None:
        raise BenchlibError(
            "capturing a kernel takes benchlib's layer, which is built only when "
            "benchlib is installed on 64-bit Linux with a C compiler"
        )

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # To clear up.
    is_new = not output.exists()
    output.mkdir(parents=True, exist_ok=True)
    try:
        with folders.temporary() as notes, folders.temporary(output) as staging:
            capture = Capture(notes, staging)
            status = capture.run([flag, *words], arguments.kernel)
            status = 128 - status if status < 0 else status
            if not capture.saved_runs():
                if status != 2:  # `benchlib run` has said why it could not start.
                    tell("nothing was tuned, since the program left no profile")
                return status or 2
            profile, filled = capture.profile(load_merged(capture.saved_runs())), []
            for name in _chosen(profile, arguments.kernel):
                try:
                    staged = capture.launches(name, profile)
                except BenchlibError as refusal:
                    tell(visible(str(refusal)))
                    continue
                is_free = is_exact and folders.claim(output)  # The program writes too.
                filled.append(output if is_free else folders.free_folder(output, name))
                folders.install(staged, filled[-1])
        deadline = monotonic() + limit_s
        for done, folder in enumerate(filled):
            share_s = (deadline - monotonic()) / (len(filled) - done)
            _tune(folder, profile, share_s, limit_s, len(filled))
        if (taken_s := monotonic() - deadline + limit_s) > OVERTIME * limit_s + 1:
            why = "loading, building, timing and checking even a few trials takes so long"
            emit(f"\nThis took {duration(taken_s * 1e9)}, since {why}.", sys.stdout)
        return status or (0 if filled else 2)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        if is_new:
            with suppress(OSError):  # It is not empty.
                output.rmdir()


def _chosen(profile: Profile, name: str | None) -> list[str]:
    if not profile.kernels:
        raise BenchlibError("nothing was tuned, since the program launched no kernel")
    if name is not None:
        if name not in profile.kernels:
            raise unknown("kernel", name, profile.kernels)
        return [name]
    return profile.costliest()


def _tune(folder: Path, profile: Profile, share_s: float, limit_s: float, searches: int) -> None:
    """Searches for its share of the time, and prints the answer."""
    deadline = monotonic() + share_s
    replayer = Replayer(folder, patience_s=min(max(share_s / 5, 2), 10))
    launch = replayer.launch

    def show_progress(trials: list[Trial]) -> None:
        left_s = max(deadline - monotonic(), 0)
        _progress(f"Tuning {launch.name}: {count(len(trials), 'trial')}, up to {left_s:.0f} s more")

    show_progress([])
    try:
        with replayer:
            if not replayer.baseline.is_own_device:
                raise Failure(f"its device, {launch.device}, cannot be found outside the program.")
            if not replayer.baseline.has_effect:  # Or a trial that does nothing would pass.
                replayer.open(replayer.main._replace(scrambling="outputs"))
            checking_s = min(replayer.opening_s * (1 + len(replayer.others)), share_s / 5)
            common = profile.facts(launch).common_size
            found = Search(replayer, common, deadline - checking_s, show_progress).run()
            checks = check(replayer, to_check(found), deadline, timed=True)
        answer = Answer(launch, replayer.baseline, found, checks, profile)
        lines, result = answer.sentences(limit_s, searches), as_json(answer.outcome, found.trials)
    except Failure as failure:
        lines = f"{subject(profile.facts(launch))} cannot be tuned: {failure}".splitlines()
        result = as_json(Outcome(Gain(launch.original, 1), None, None, []), [])
    finally:
        _progress("")
    command = f"benchlib replay {shlex.quote(str(folder))}"
    if launch.has_source:
        lines.append(f"To try a change of your own, edit {folder / KERNEL} and run: {command}")
    else:
        lines.append(f"OpenCL was given only a binary, so only sizes can be tried: {command}")
    emit("\n" + "\n  ".join(map(visible, lines)), sys.stdout)
    folders.add_result(folder, result)


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        sys.stderr.write(f"\r{visible(text)[: shutil.get_terminal_size().columns - 1]}\x1b[K")
        sys.stderr.flush()
