"""Which of a search's gains hold for the whole run, as far as its captured launches tell."""

from __future__ import annotations

from operator import attrgetter
from typing import NamedTuple

from benchlib.tuning.bench import WORTH_AN_EDIT, Gain
from benchlib.tuning.checking import Checks
from benchlib.tuning.launch import Choice, Launch
from benchlib.tuning.patched import Patched
from benchlib.tuning.profile import Facts, Profile
from benchlib.tuning.search import Findings
from benchlib.tuning.trials import LEAST_GAIN, Baseline

WORTH_A_PATCH = 1.05

_speedup = attrgetter("speedup")


class Doubtful(NamedTuple):
    gain: Gain
    objection: str
    """It follows "This is twice as fast, but"."""


class Outcome(NamedTuple):
    """Each speed-up is of all the sizes at which it was timed, together."""

    best: Gain
    """With the source as it is. The original, if nothing is both faster and right."""
    padded: Gain | None = None
    smaller: Gain | None = None
    doubtful: tuple[Doubtful, ...] = ()
    """Faster than the best."""
    rewritten: Gain | None = None
    doubtful_edit: Doubtful | None = None


def to_check(found: Findings) -> list[Choice]:
    gains = found.sized, found.padded, found.smaller, *found.runners_up, *found.options
    return [gain.choice for gain in (*gains, *found.edited) if gain and not gain.difference]


class Judge:
    def __init__(
        self, launch: Launch, baseline: Baseline, checks: Checks, profile: Profile
    ) -> None:
        self.launch, self.baseline, self.checks, self.profile = launch, baseline, checks, profile
        self.facts = profile.facts(launch)

    def outcome(self, found: Findings) -> Outcome:
        as_it_is = [found.sized, *found.runners_up, *found.options]
        best = self._best(as_it_is, LEAST_GAIN) or Gain(self.launch.original, 1)
        edits: list[Gain | None] = [*found.edited]
        rewritten = self._best(edits, WORTH_A_PATCH * best.speedup)
        # Where a size is wrong, so is each option that was tried with it.
        is_wrong_size = found.sized and found.sized.choice in self.checks.objections
        unsure = [] if is_wrong_size else [found.sized, *found.options]
        if found.padded and found.padded.choice not in self.checks.objections:
            unsure.append(found.padded)
        least = (rewritten or best).speedup
        return Outcome(
            best,
            self._best([found.padded], LEAST_GAIN),
            self._best([found.smaller], LEAST_GAIN),
            tuple(self._doubtful(unsure, best.speedup)),
            rewritten,
            next(reversed(self._doubtful(edits, WORTH_AN_EDIT * least)), None),
        )

    def timed(self, choice: Choice) -> list[tuple[Facts, float]]:
        """Each other size that it reaches and was timed at, with its speed-up there."""
        timed = self.checks.speedups.get(choice, [])
        return [(self.profile.facts(launch), ratio) for launch, ratio in timed]

    def _overall(self, gain: Gain) -> Gain:
        timed = [(self.facts, gain.speedup), *self.timed(gain.choice)]
        new_ns = sum(facts.device_ns / ratio for facts, ratio in timed)
        old_ns = sum(facts.device_ns for facts, _ in timed)
        return gain._replace(speedup=old_ns / new_ns) if timed[1:] and new_ns else gain

    def _best(self, gains: list[Gain | None], least: float) -> Gain | None:
        """Of those that are as good, the first."""
        sound = [self._overall(gain) for gain in gains if gain and not self._objection(gain)]
        most = max(map(_speedup, sound), default=0)
        return next((g for g in sound if g.speedup >= max(most / LEAST_GAIN, least)), None)

    def _doubtful(self, gains: list[Gain | None], least: float) -> list[Doubtful]:
        """The fastest comes last."""
        faster = (gain for gain in map(self._overall, filter(None, gains)) if gain.speedup > least)
        faster_last = sorted(faster, key=_speedup)
        return [Doubtful(gain, why) for gain in faster_last if (why := self._objection(gain))]

    def _objection(self, gain: Gain) -> str | None:
        baseline, checks, choice = self.baseline, self.checks, gain.choice
        if gain.difference:
            return f"changes the results: {gain.difference}"
        if wrong := checks.objections.get(choice):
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
        if isinstance(choice, Patched):
            return self._to_an_edit(choice)
        return self._to_options(choice) if choice.options != self.launch.options else None

    def _to_an_edit(self, choice: Patched) -> str | None:
        passed, launches = self.checks.passed[choice], self.facts.kernel.count
        if self.launch.other_builds.keys() - {each.program for each in passed}:
            return _OTHER_BUILDS
        if choice.needs_every_launch and len(passed) < launches:
            return f"may change the results of {launches - len(passed):,} unchecked launches"
        return choice.doubt or (self._to_rounding(choice) if choice.may_round else None)

    def _to_options(self, choice: Choice) -> str | None:
        if self.facts.has_other_builds:
            return _OTHER_BUILDS
        if (why := self._to_rounding(choice)) or not (others := self.facts.siblings):
            return why
        return (
            f"may change the results of the program's other kernels, such as {others[0]}. "
            f"Build {self.launch.name} in a program of its own with those options"
        )

    def _to_rounding(self, choice: Choice) -> str | None:
        if any(each.is_first for each in self.checks.passed[choice]):
            return None
        return "may round differently in the kernel's first launch, which was not checked"


_OTHER_BUILDS = "may change the results of the kernel's other builds, which were not checked"
