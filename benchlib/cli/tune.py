"""`benchlib tune`: runs a program once, and then experiments on its costliest kernels."""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from time import monotonic

from benchlib.cli import capture, explain
from benchlib.editing.patch import Patch
from benchlib.editing.tuner import Tuned, tune
from benchlib.hardware.isolated import Failure
from benchlib.integrations.outputs import seconds
from benchlib.model.errors import BenchlibError
from benchlib.model.units import count, duration
from benchlib.render.text import emit, visible
from benchlib.runtime.portable import command_line
from benchlib.runtime.windows import IS_WINDOWS
from benchlib.tuning import folders
from benchlib.tuning.answer import subject
from benchlib.tuning.bench import Gain
from benchlib.tuning.launch import INEXACT, KERNEL, PATCH, TUNED, Choice, Launch, read_launch
from benchlib.tuning.outcome import Outcome
from benchlib.tuning.patched import Patched
from benchlib.tuning.profile import Profile
from benchlib.tuning.result import as_json

OVERTIME = 1.2
"""Taking this many times as long as was asked needs a reason."""
LITTLE_GAIN = 1.5
"""With less, what `explain` found is printed too."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", default="60", help="how long to search, in all (default: 60)")
    parser.add_argument(
        "--param",
        type=_parameter,
        action="append",
        default=[],
        metavar="TILE=8,16,32",
        help="also try these values of a -D or #define; repeatable",
    )
    capture.configure(parser)


def _parameter(text: str) -> tuple[str, list[str]]:
    if not (found := re.fullmatch(r"([A-Za-z_]\w*)=([\w.+-]+(,[\w.+-]+)*)", "".join(text.split()))):
        raise argparse.ArgumentTypeError(f"{text!r} is not a macro with values, such as TILE=8,16")
    return found[1], found[2].split(",")


def execute(arguments: argparse.Namespace) -> int:
    limit_s, asked = seconds(arguments.seconds), dict[str, list[str]]()
    for name, values in arguments.param:
        asked[name] = list(dict.fromkeys([*asked.get(name, ()), *values]))
    try:
        status, launches = capture.capture(arguments)
        deadline, answers = monotonic() + limit_s, {}
        for done, (folder, profile) in enumerate(launches.items()):
            share_s = (deadline - monotonic()) / (len(launches) - done)
            if tuned := _tune(folder, profile, asked, share_s, limit_s, len(launches)):
                answers[folder] = tuned
        for folder, (answer, _, _, found) in answers.items():
            gain = max(answer.chosen.speedup, (answer.outcome.padded or answer.chosen).speedup)
            name = subject(launches[folder].facts(read_launch(folder)))
            explain.finish_tuning(folder, name, found, is_wanted=gain < LITTLE_GAIN)
        if (taken_s := monotonic() - deadline + limit_s) > OVERTIME * limit_s + 1:
            why = "even a few trials and an explanation take so long"
            emit(f"\nThis took {duration(taken_s * 1e9)}, since {why}.", sys.stdout)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    if answers and (unknown := {*asked}.difference(*(each.macros for each in answers.values()))):
        raise BenchlibError(f"--param names {min(unknown)}, which no tuned kernel has as a macro")
    return status


def _tune(
    folder: Path,
    profile: Profile,
    asked: dict[str, list[str]],
    share_s: float,
    limit_s: float,
    searches: int,
) -> Tuned | None:
    """Searches for its share of the time, and prints the answer."""
    deadline, launch, tuned = monotonic() + share_s, read_launch(folder), None
    facts, files = profile.facts(launch), dict[str, str]()

    def show_progress(trials: int) -> None:
        left = f"up to {max(deadline - monotonic(), 0):.0f} s more"
        capture.show_progress(f"Tuning {launch.name}: {count(trials, 'trial')}, {left}")

    show_progress(0)
    try:
        answer, trials, *_ = tuned = tune(folder, profile, asked, share_s, show_progress)
    except Failure as failure:
        first, *notes = f"{subject(facts)} cannot be tuned: {failure}".splitlines()
        difference, result = [], as_json(Outcome(Gain(launch.original, 1)), [])
    else:
        (first, *notes), outcome = answer.sentences(limit_s, searches), answer.outcome
        patch, result = Patch(folder, launch, facts, answer.chosen.choice), as_json(outcome, trials)
        difference = [line.rstrip("\r\n").expandtabs(4) for line in patch.lines(context=0)]
        notes[:0] = _how_to_apply(patch, folder, launch, answer.chosen.choice)
        if difference and patch.is_whole:
            files[PATCH] = "".join(patch.lines())
        inexact = outcome.doubtful_edit and outcome.doubtful_edit.gain
        for name, gain in (TUNED, outcome.rewritten), (INEXACT, inexact):
            if gain and isinstance(gain.choice, Patched):
                files[name] = gain.choice.source
        notes += [f"The edit that is in doubt is in {folder / INEXACT}."] * (INEXACT in files)
    finally:
        capture.show_progress("")
    result["said"] = {"sentences": [first, *notes], "difference": difference}
    command = command_line(["benchlib", "replay", folder])
    if launch.has_source:
        notes.append(f"To try a change of your own, edit {folder / KERNEL} and run: {command}")
    else:
        notes.append(f"OpenCL was given only a binary, so only sizes can be tried: {command}")
    lines = "", first, *(["", *difference, ""] if difference else ()), *(f"  {n}" for n in notes)
    emit("\n".join(map(visible, lines)), sys.stdout)
    folders.add_result(folder, result, files)
    return tuned


def _how_to_apply(patch: Patch, folder: Path, launch: Launch, choice: Choice) -> Iterator[str]:
    if patch.is_whole and any(patch.lines(context=0)):
        is_here, file = patch.root.samefile(os.curdir), folder / PATCH
        words: list[object] = ["-i", file] if is_here else ["-d", patch.root, "-i", file.absolute()]
        words = ["patch", "-p1", *words]
        if IS_WINDOWS:  # It has no `patch`.
            words = ["git", *["-C", patch.root] * (not is_here), "apply", "-C0", words[-1]]
        yield f"To apply it: {command_line(words)}"
    if patch.is_for_a_library:
        yield "This changes an installed library, for every program that uses it."
    if not isinstance(choice, Patched):
        return
    if not patch.has_source:
        yield (
            "There is no patch file, since the program puts this text together, or uses it for "
            "other kernels too. Change it for this kernel alone."
        )
    if not patch.has_sizes:
        call = f"{launch.name}(queue, {choice.global_size}, {choice.local_size}, …)"
        sides = ", ".join(f"size[{axis}]" for axis in choice.reshaping.order)
        others = f" In all its launches, each size becomes ({sides})." if sides else ""
        others += " All its launches need that local size." * bool(choice.reshaping.local_size)
        yield f"Launch it as {call}.{others}"
    if choice.options != launch.options and patch.has_source and any(patch.lines()):
        yield "The build options must change too, so there is no patch file."
