"""`benchlib replay`: a captured launch with kernel.cl as it now is, against the original."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path
from statistics import median

import attrs

from benchlib.hardware.isolated import Failure
from benchlib.model.errors import BenchlibError
from benchlib.model.units import duration
from benchlib.render.text import emit, visible
from benchlib.tuning.answer import obstacle, times
from benchlib.tuning.launch import Choice, Launch, Size
from benchlib.tuning.replayer import Replayer, speedup

PATIENCE_S = 10
RACE_S = 1.5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a launch that `benchlib tune` captured")
    parser.add_argument("--local", type=_size, metavar="8,32", help="another local size, or None")
    parser.add_argument("--options", default="", help="build options to add")
    parser.epilog = "It exits with 0 if the results agree, 1 if they do not, 2 if it cannot run."
    # Or argparse would take the value in `--options -cl-mad-enable` for a flag of ours.
    parser._negative_number_matcher = re.compile(r"-[^-]")


def _size(text: str) -> Size:
    """Parses `--local`. "None", the driver's choice, gives an empty size."""
    if text.strip().lower() == "none":
        return ()
    if not re.fullmatch(r"\(? *[1-9]\d{0,8}( *, *[1-9]\d{0,8}){0,2} *,? *\)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a local size, such as 64 or 8,32")
    return tuple(map(int, re.findall(r"\d+", text)))


def execute(arguments: argparse.Namespace) -> int:
    replayer = Replayer(Path(arguments.folder), PATIENCE_S)
    launch = replayer.launch
    choice, whose = _choice(launch, arguments), "the original"
    try:
        with replayer:
            whose = "as it now is"
            if (trial := replayer.trial(choice, thorough=True)).failure:
                raise Failure(trial.failure)
            old, new = replayer.race([launch.original, choice], RACE_S)
    except Failure as failure:
        for line in f"benchlib: {launch.name}, {whose}, cannot run: {failure}".splitlines():
            emit(visible(line), sys.stderr)
        return 2

    ratio, baseline = speedup(old, new), replayer.baseline
    pace = f"{times(ratio)} as fast" if ratio > 1 else f"{times(1 / ratio)} as slow"
    lines = [
        f"{launch.name}: {duration(median(old))} → {duration(median(new))}, "
        f"{'the same within the noise' if ratio == 1 else pace}.",
        f"The results do not agree: {trial.difference}."
        if trial.difference
        else "The results agree.",
    ]
    if why := obstacle(baseline):
        lines.append(f"That says little, since {why}.")
    elif baseline.noise:
        lines.append(f"Between two runs of the original, {baseline.noise}.")
    if baseline.device != launch.device:
        lines.append(f"This ran on {baseline.device}, and was captured on {launch.device}.")
    emit("\n".join(map(visible, lines)), sys.stdout)
    return 0 if trial.agrees else 1


def _choice(launch: Launch, arguments: argparse.Namespace) -> Choice:
    choice, local = launch.as_edited, arguments.local
    if arguments.options and not launch.has_source:
        raise BenchlibError("--options needs the source, and the program gave OpenCL only a binary")
    if local and (
        len(local) != len(launch.global_size) or any(map(int.__mod__, launch.global_size, local))
    ):
        raise BenchlibError(f"--local {local} does not divide the global size {launch.global_size}")
    return attrs.evolve(
        choice,
        options=f"{choice.options} {arguments.options}".strip(),
        local_size=choice.local_size if local is None else local or None,
    )
