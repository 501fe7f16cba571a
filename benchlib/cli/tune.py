"""`benchlib tune`: runs a program once, and then experiments on its costliest kernels."""

from __future__ import annotations

import argparse
import shlex
import signal
import sys
from pathlib import Path
from time import monotonic

from benchlib.cli import capture, explain
from benchlib.hardware.isolated import Failure
from benchlib.integrations.outputs import seconds
from benchlib.model.units import count, duration
from benchlib.render.text import emit, visible
from benchlib.tuning import folders
from benchlib.tuning.answer import Answer, as_json, subject
from benchlib.tuning.checking import check
from benchlib.tuning.launch import KERNEL
from benchlib.tuning.outcome import Outcome, to_check
from benchlib.tuning.profile import Profile
from benchlib.tuning.replayer import Replayer
from benchlib.tuning.search import Gain, Search
from benchlib.tuning.trials import Trial

OVERTIME = 1.2
"""Taking this many times as long as was asked needs a reason."""
LITTLE_GAIN = 1.5
"""With less, the kernel is also explained."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", default="60", help="how long to search, in all (default: 60)")
    capture.configure(parser)


def execute(arguments: argparse.Namespace) -> int:
    limit_s = seconds(arguments.seconds)
    try:
        status, launches = capture.capture(arguments)
        deadline, unimproved = monotonic() + limit_s, []
        for done, (folder, profile) in enumerate(launches.items()):
            share_s = (deadline - monotonic()) / (len(launches) - done)
            speedup = _tune(folder, profile, share_s, limit_s, len(launches))
            unimproved += [folder] if speedup and speedup < LITTLE_GAIN else []
        if (taken_s := monotonic() - deadline + limit_s) > OVERTIME * limit_s + 1:
            why = "loading, building, timing and checking even a few trials takes so long"
            emit(f"\nThis took {duration(taken_s * 1e9)}, since {why}.", sys.stdout)
        for folder in unimproved:
            explain.print_findings(folder)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _tune(
    folder: Path, profile: Profile, share_s: float, limit_s: float, searches: int
) -> float | None:
    """Searches for its share of the time, and prints the answer. Returns the gain, if it ran."""
    deadline = monotonic() + share_s
    replayer = Replayer(folder, patience_s=min(max(share_s / 5, 2), 10))
    launch, speedup = replayer.launch, None

    def show_progress(trials: list[Trial]) -> None:
        left_s = max(deadline - monotonic(), 0)
        capture.show_progress(
            f"Tuning {launch.name}: {count(len(trials), 'trial')}, up to {left_s:.0f} s more"
        )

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
        speedup = (answer.outcome.padded or answer.outcome.best).speedup
    except Failure as failure:
        lines = f"{subject(profile.facts(launch))} cannot be tuned: {failure}".splitlines()
        result = as_json(Outcome(Gain(launch.original, 1), None, None, []), [])
    finally:
        capture.show_progress("")
    command = f"benchlib replay {shlex.quote(str(folder))}"
    if launch.has_source:
        lines.append(f"To try a change of your own, edit {folder / KERNEL} and run: {command}")
    else:
        lines.append(f"OpenCL was given only a binary, so only sizes can be tried: {command}")
    emit("\n" + "\n  ".join(map(visible, lines)), sys.stdout)
    folders.add_result(folder, result)
    return speedup
