"""The search for a faster way to launch a kernel."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from math import ceil, inf
from statistics import median
from time import monotonic
from typing import NamedTuple

import attrs

from benchlib.hardware.isolated import Failure
from benchlib.tuning import sizes
from benchlib.tuning.differences import ROUNDING, Difference
from benchlib.tuning.launch import Choice, Size
from benchlib.tuning.replayer import Replayer
from benchlib.tuning.trials import FEW_ROUNDS, LEAST_GAIN, Trial, speedup

OPTIONS = (
    "-cl-single-precision-constant",
    "-cl-mad-enable",
    "-cl-fast-relaxed-math",
    "-cl-single-precision-constant -cl-fast-relaxed-math",
)
MAX_PADDED_SIZES = 12
FINALISTS = 6
RACE_SHARE = 0.025
"""Of the time, for each race."""
LUCK = 2
"""How far off the time of a single trial may be."""
WORTH_AN_EDIT = 1.1
"""What a change must gain over the best choice, if it asks more of the user than that does."""


class Gain(NamedTuple):
    choice: Choice
    speedup: float
    """Over the original."""
    difference: Difference | None = None


@attrs.define
class Findings:
    """Of the input that was searched on. Each gain is with equal results, unless it says not."""

    trials: list[Trial] = attrs.Factory(list)
    sized: Gain | None = None
    sizes_tried: int = 1
    sizes_left: int = 0
    seconds_left: float = 0
    """What those would take."""
    needs_its_size: Trial | None = None
    """The trial which showed that the results depend on the local size."""
    padded: Gain | None = None
    smaller: Gain | None = None
    options: list[Gain] = attrs.Factory(list)
    options_left: int = 0


class Search:
    """Tries sizes and then options, and leaves each stage time for those after it."""

    def __init__(
        self,
        replayer: Replayer,
        common: Size,
        deadline: float,
        on_trial: Callable[[list[Trial]], None],
    ) -> None:
        """A local size must divide `common`, or else it needs padding."""
        self._replayer, self._common, self._on_trial = replayer, common, on_trial
        self._original, self._limits = replayer.launch.original, replayer.baseline.limits
        self._deadline, self._seconds = deadline, max(deadline - monotonic(), 0)
        self._trials_s = 0.0
        self._found = Findings()

    def run(self) -> Findings:
        if failure := self._try(self._original).failure:
            raise Failure(failure)
        is_awkward = any(
            side % 32 and whole > 32
            for side, whole in zip(self._common, self._original.global_size, strict=True)
        )
        padded = MAX_PADDED_SIZES if is_awkward and self._may_pad() else 0
        can_compare = not self._replayer.baseline.is_erratic
        options = len(OPTIONS) if self._replayer.launch.has_source and can_compare else 0

        self._local_sizes(later_trials=padded + 2 + 2 * options)
        if padded and not self._found.needs_its_size:
            self._padding(later_trials=2 + 2 * options)
        if can_compare:
            self._smaller_global_size(later_trials=2 * options)
        for added in OPTIONS[:options]:
            self._option(added)
        return self._found

    def _may_pad(self) -> bool:
        """It can be given the unpadded size in place of `get_global_size`, but nothing else."""
        return not self._limits.uses_local_memory and {*self._limits.by_size} <= {"get_global_size"}

    # ---- Time

    @property
    def _trial_s(self) -> float:
        return self._trials_s / len(self._found.trials)

    def _has_time(self, later_trials: int, races: int) -> bool:
        """For a trial and so many races. What comes later may claim only half of all the time."""
        round_s = 2 * self._replayer.baseline.duration_ns / 1e9
        races_s = races * max(RACE_SHARE * self._seconds, FEW_ROUNDS * round_s)
        kept_s = min(races_s + later_trials * self._trial_s, self._seconds / 2)
        return monotonic() + self._trial_s + kept_s < self._deadline

    # ---- Trials and races

    def _try(self, choice: Choice, *, thorough: bool = False) -> Trial:
        began, trials = monotonic(), self._found.trials
        slow_ns = LUCK * min((trial.duration_ns for trial in trials), default=inf)
        trials.append(self._replayer.trial(choice, slow_ns, thorough=thorough))
        self._trials_s += monotonic() - began
        self._on_trial(trials)
        return trials[-1]

    @property
    def _best(self) -> Choice:
        return self._found.sized.choice if self._found.sized else self._original

    def _trial_of(self, choice: Choice) -> Trial:
        return next(trial for trial in self._found.trials if trial.choice == choice)

    def _race(self, choices: list[Choice]) -> list[list[int]]:
        return self._replayer.race(choices, min(RACE_SHARE * self._seconds, 1.5))

    def _race_leaders(self, trials: list[Trial]) -> Trial:
        """The fastest of the first few trials when timed in turns, or of fewer if time is short."""
        affordable = 0.01 * self._seconds * 1e9 / trials[0].duration_ns
        finalists = trials[: min(int(affordable), FINALISTS)]
        with suppress(Failure):
            if len(finalists) > 1:
                medians = [median(each) for each in self._race([t.choice for t in finalists])]
                return finalists[medians.index(min(medians))]
        return trials[0]

    def _fastest_size(self, trials: list[Trial]) -> Trial | None:
        """The fastest trial. A machine's pace drifts, so the leaders are timed again in turns, and
        then their winner with the sizes next to it."""
        timed = sorted((t for t in trials if t.duration_ns < inf), key=lambda t: t.duration_ns)
        if not timed:
            return None
        leader = self._race_leaders(timed)
        if not (centre := leader.choice.local_size):
            return leader
        sized = [trial for trial in timed if trial.choice.local_size]
        sized.sort(key=lambda trial: sizes.distance(trial.choice.local_size or (), centre))
        return self._race_leaders(sized)

    def _confirm(self, winner: Trial | None, rival: Choice, margin: float) -> Gain | None:
        """The winner's gain, if it beats `rival` afresh: the best of many was partly lucky."""
        if not winner or winner.duration_ns * margin >= LUCK * self._trial_of(rival).duration_ns:
            return None
        with suppress(Failure):  # One that fails only now and then is no winner.
            choices = list(dict.fromkeys([self._original, rival, winner.choice]))
            times = dict(zip(choices, self._race(choices), strict=True))
            gain = speedup(times[self._original], times[winner.choice])
            if gain > 1 and speedup(times[rival], times[winner.choice]) >= margin:
                return Gain(winner.choice, gain, winner.difference)
        return None

    def _sweep(self, base: Choice, untried: list[Size], most: float, later: int) -> list[Trial]:
        """Tries local sizes. If one changes the results, none is safe and only it is returned."""
        trials: dict[Size, Trial] = {}
        while untried and len(trials) < most and (self._has_time(later, races=4) or not trials):
            best = min(trials, key=lambda size: trials[size].duration_ns, default=None)
            if not trials and self._limits.may_use_groups and base.local_size:
                size = sizes.safest_first(untried, base.local_size)
            else:
                size = sizes.likeliest(untried, trials, best)
            untried.remove(size)
            trial = trials[size] = self._try(attrs.evolve(base, local_size=size))
            if self._is_wrong(trial):
                self._replayer.stop()  # It may have written beyond the guards too.
                return [trial]
        return list(trials.values())

    def _is_wrong(self, trial: Trial) -> bool:
        """Whether results differ by more than rounding, which on a CPU depends on the size."""
        if trial.difference is None:
            return self._limits.may_use_groups and "crashed" in (trial.failure or "")
        return self._limits.uses_local_memory or trial.difference.relative > ROUNDING

    # ---- The stages

    def _local_sizes(self, later_trials: int) -> None:
        found, untried = self._found, sizes.dividing(self._original, self._common, self._limits)
        trials = self._sweep(self._original, untried, inf, later_trials)
        if trials and self._is_wrong(trials[0]):
            found.needs_its_size = trials[0]
            return
        if trials and self._original.local_size and not self._limits.may_use_groups:
            trials.append(self._try(attrs.evolve(self._original, local_size=None)))
        found.sizes_tried += sum(trial.duration_ns < inf for trial in trials)
        found.sizes_left = len(untried)
        found.seconds_left = len(untried) * self._trial_s
        found.sized = self._confirm(self._fastest_size(trials), self._original, LEAST_GAIN)

    def _padding(self, later_trials: int) -> None:
        untried = sizes.needing_padding(self._original, self._common, self._limits)
        base = attrs.evolve(self._original, padded=True)
        trials = self._sweep(base, untried, MAX_PADDED_SIZES, later_trials)
        self._found.padded = self._confirm(self._fastest_size(trials), self._best, WORTH_AN_EDIT)

    def _smaller_global_size(self, later_trials: int) -> None:
        best = self._best
        smallest = self._trial_of(best)
        for axis, group in enumerate(best.local_size or (1,) * len(best.global_size)):
            while smallest.choice.global_size[axis] >= 2 * group and self._has_time(
                later_trials, 1
            ):
                halved = list(smallest.choice.global_size)
                halved[axis] = ceil(halved[axis] / (2 * group)) * group
                trial = self._try(attrs.evolve(best, global_size=tuple(halved)))
                if trial.duration_ns > LUCK * smallest.duration_ns:  # Wrong, or no less work.
                    break
                smallest = trial
        if smallest.choice != best:
            self._found.smaller = self._confirm(smallest, best, WORTH_AN_EDIT)

    def _option(self, added: str) -> None:
        """It must beat those before it, unless it keeps the results and they do not."""
        found, base = self._found, self._best
        if {*added.split()} & {*base.options.split()}:
            return
        if not self._has_time(0, races=1):
            found.options_left += 1
            return
        choice = attrs.evolve(base, options=f"{base.options} {added}".strip())
        trial = self._try(choice, thorough=True)
        rivals = [g.choice for g in found.options if trial.difference or not g.difference]
        if gain := self._confirm(trial, [base, *rivals][-1], WORTH_AN_EDIT):
            found.options.append(gain)
