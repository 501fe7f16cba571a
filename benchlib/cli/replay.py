"""`benchlib replay`: a captured launch with kernel.cl as it now is, against the original."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from time import monotonic

import attrs

from benchlib.hardware.isolated import Failure
from benchlib.model.errors import BenchlibError
from benchlib.model.units import count, duration, times
from benchlib.render.text import emit, visible
from benchlib.tuning.answer import faults
from benchlib.tuning.checking import Checks, build_name, check
from benchlib.tuning.launch import Choice, Launch, Size
from benchlib.tuning.replayer import Replayer, list_devices
from benchlib.tuning.sizes import divides
from benchlib.tuning.trials import Baseline, speedup

PATIENCE_S = 10
RACE_S, CHECKING_S = 1.5, 10
AGREE, DISAGREE, CANNOT_RUN = range(3)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a launch that `benchlib tune` captured")
    parser.add_argument("--local", type=_size, metavar="8,32", help="another local size, or None")
    parser.add_argument("--options", default="", help="build options to add")
    parser.add_argument(
        "--tolerance",
        type=_tolerance,
        default=0,
        metavar="1e-5",
        help="the relative difference of a float that still agrees",
    )
    parser.add_argument(
        "--device", metavar="1:0", help="another device, as PYOPENCL_CTX names it, or all"
    )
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


def _tolerance(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to below 1, such as 1e-5")


def execute(arguments: argparse.Namespace) -> int:
    """With several devices, the status is the worst of those that can run the original."""
    statuses = []
    for device in list_devices() if arguments.device == "all" else [arguments.device]:
        replayer = Replayer(Path(arguments.folder), PATIENCE_S, arguments.tolerance, device)
        statuses.append(_replay(replayer, _choice(replayer.launch, arguments), device))
    return max((status for status in statuses if status is not None), default=CANNOT_RUN)


def _replay(replayer: Replayer, choice: Choice, device: str | None) -> int | None:
    launch, whose = replayer.launch, "the original"
    try:
        with replayer:
            whose = "as it now is"
            if (trial := replayer.trial(choice, thorough=True)).failure:
                raise Failure(trial.failure)
            old, new = replayer.race([launch.original, choice], RACE_S)
            difference = trial.difference or replayer.check(choice, RACE_S / 3)
            right = [] if difference else [choice]
            fits = partial(_fits, launch, replayer.has_new_scalars())
            checks = check(replayer, right, monotonic() + CHECKING_S, fits)
    except Failure as failure:
        where = f" on {device}" if device else ""
        for line in f"benchlib: {launch.name}, {whose}, cannot run{where}: {failure}".splitlines():
            emit(visible(line), sys.stderr)
        return None if whose == "the original" else CANNOT_RUN

    ratio, baseline = speedup(old, new), replayer.baseline
    pace = f"{times(ratio)} as fast" if ratio > 1 else f"{times(1 / ratio)} as slow"
    where = f" on {device}, {baseline.device}" if device else ""
    wrong = f": {difference}" if difference else checks.objections.get(choice)
    if wrong:
        verdict = f"The results do not agree{wrong}."
    elif baseline.is_erratic:
        verdict = "The results cannot be compared."
    elif not checks.saw_effect:
        verdict = "The results cannot be compared, since the kernel changes none of its buffers."
    else:
        verdict = None
    lines = [
        f"{launch.name}{where}: {duration(median(old))} → {duration(median(new))}, "
        f"{'the same within the noise' if ratio == 1 else pace}.",
        verdict or "The results agree.",
        *faults(baseline),
        *([] if verdict else _caveats(replayer, checks)),
        *(_coverage(launch, checks, choice) if not verdict or checks.only_scrambled else []),
        *_against_the_program(launch, baseline, named=bool(device)),
    ]
    emit("\n".join(map(visible, lines)), sys.stdout)
    return DISAGREE if verdict else AGREE


def _fits(main: Launch, has_new_scalars: bool, other: Launch) -> bool:
    """New memory may be too small for a larger launch, and a new scalar derived from others."""
    if has_new_scalars and other.arguments != main.arguments:
        return False
    old, new = main.original, other.original
    is_no_larger = all(map(int.__le__, new.global_size, old.global_size))
    is_alike = (new.local_size, new.options) == (old.local_size, old.options)
    return not main.new_arguments or (is_no_larger and is_alike)


def _caveats(replayer: Replayer, checks: Checks) -> Iterator[str]:
    if noise := replayer.baseline.noise:
        yield f"That is, as well as two runs of the original, where {noise}."
    if checks.unscrambled:
        names = " or ".join(checks.unscrambled)
        yield f"A skipped write to {names} may go unnoticed: the original needs its values."


def _coverage(main: Launch, checks: Checks, choice: Choice) -> Iterator[str]:
    """An older folder does not tell how many launches the run had."""
    tried = len(passed := checks.passed[choice])
    if tried < main.launches:
        launches = f"{tried:,} of the kernel's {main.launches:,} launches"
    elif main.launches:
        launches = f"all {tried:,} of the kernel's launches" if tried > 1 else "its only launch"
    else:
        launches = count(tried, "launch")
    if checks.only_scrambled:
        yield f"On the program's own contents they were equal, in {launches}."
    elif main.launches or tried > 1:
        yield f"That was tried on {launches}."
    programs = {launch.program for launch in passed}
    untried = [options for key, options in main.other_builds.items() if key not in programs]
    if names := list(dict.fromkeys(build_name(options, main) for options in untried)):
        more = f"; and {len(names) - 3} more" * (len(names) > 3)
        yield f"Not tried: {'; '.join(names[:3])}{more}."


def _against_the_program(launch: Launch, baseline: Baseline, named: bool) -> Iterator[str]:
    if not baseline.is_own_device:
        took = f", where it took {duration(launch.duration_ns)}" if launch.duration_ns else ""
        here = "" if named else f"This ran on {baseline.device}. "
        yield f"{here}It was captured on {launch.device}{took}."
    if baseline.from_program and not baseline.is_erratic:
        yield f"The original gave other results in the program: there, {baseline.from_program}."


def _choice(launch: Launch, arguments: argparse.Namespace) -> Choice:
    choice, given = launch.as_edited, arguments.local
    if arguments.options and not launch.has_source:
        raise BenchlibError("--options needs the source, and the program gave OpenCL only a binary")
    whole, local = choice.global_size, choice.local_size if given is None else given or None
    is_new = (whole, local) != (launch.original.global_size, launch.original.local_size)
    if is_new and not divides(local, whole):
        raise BenchlibError(f"the local size {local} does not divide the global size {whole}")
    options = f"{choice.options} {arguments.options}".strip()
    return attrs.evolve(choice, options=options, local_size=local)
