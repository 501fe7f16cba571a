"""Which of a search's gains hold for the whole run, as far as its captured launches tell."""

from __future__ import annotations

from operator import attrgetter
from typing import NamedTuple

from benchlib.tuning.checking import Checks
from benchlib.tuning.launch import Choice, Launch
from benchlib.tuning.profile import Facts
from benchlib.tuning.search import Findings, Gain
from benchlib.tuning.trials import Baseline


class Doubtful(NamedTuple):
    gain: Gain
    objection: str
    """It follows "This is twice as fast, but"."""


class Outcome(NamedTuple):
    best: Gain
    """The original, if nothing is both faster and right."""
    padded: Gain | None
    smaller: Gain | None
    doubtful: list[Doubtful]
    """Faster than the best."""


def to_check(found: Findings) -> list[Choice]:
    gains = found.sized, found.padded, found.smaller, *found.options
    return [gain.choice for gain in gains if gain and not gain.difference]


def decide(
    launch: Launch, baseline: Baseline, found: Findings, checks: Checks, facts: Facts
) -> Outcome:
    def objection(gain: Gain) -> str | None:
        if gain.difference:
            return f"changes the results: {gain.difference}"
        if wrong := checks.objections.get(gain.choice):
            return f"changes the results{wrong}"
        if baseline.is_erratic:
            return "its results cannot be checked"
        if not checks.saw_effect:
            return "its results cannot be checked, since the kernel changed none of its buffers"
        if not checks.is_faithful:
            return (
                "its results cannot be checked, since the original's differ from those in the "
                f"program, where {baseline.from_program}. Another thread may use its buffers"
            )
        if gain.choice.options == launch.options:
            return None
        if facts.has_other_builds:
            return "may change the results of the kernel's other builds, which were not checked"
        if not any(each.is_first for each in checks.passed[gain.choice]):
            return "may round differently in the kernel's first launch, which was not checked"
        if others := facts.siblings:
            return (
                f"may change the results of the program's other kernels, such as {others[0]}. "
                f"Build {launch.name} in a program of its own with that option"
            )
        return None

    def sound(gain: Gain | None) -> Gain | None:
        return gain if gain and objection(gain) is None else None

    gains = [Gain(launch.original, 1), *filter(None, map(sound, [found.sized, *found.options]))]
    best = max(gains, key=attrgetter("speedup"))
    # Where a size is wrong, so is each option that was tried with it.
    is_wrong_size = found.sized and found.sized.choice in checks.objections
    unsure = [] if is_wrong_size else [found.sized, *found.options]
    if found.padded and found.padded.choice not in checks.objections:
        unsure.append(found.padded)
    doubtful = [
        Doubtful(gain, why)
        for gain in unsure
        if gain and gain.speedup > best.speedup and (why := objection(gain))
    ]
    return Outcome(best, sound(found.padded), sound(found.smaller), doubtful)
