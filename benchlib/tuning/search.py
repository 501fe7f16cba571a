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
from benchlib.tuning.replayer import LEAST_GAIN, Replayer, Trial, speedup

OPTIONS = (
    "-cl-single-precision-constant",
    "-cl-mad-enable",
    "-cl-fast-relaxed-math",
    "-cl-single-precision-constant -cl-fast-relaxed-math",
)
MAX_SIZES, MAX_PADDED_SIZES = 128, 12
FINALISTS = 6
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
    best: Gain
    """With equal results."""
    trials: list[Trial] = attrs.Factory(list)
    sizes_tried: int = 0
    sizes_left: int = 0
    needs_its_size: Trial | None = None
    """The trial which showed that the results depend on the local size."""
    inexact: list[Gain] = attrs.Factory(list)
    padded: Gain | None = None
    smaller: Gain | None = None


class Search:
    """Tries sizes and options in stages. Each has a share of the time, and what is left over."""

    def __init__(
        self, replayer: Replayer, deadline: float, on_trial: Callable[[list[Trial]], None]
    ) -> None:
        self._replayer, self._on_trial = replayer, on_trial
        self._original, self._limits = replayer.launch.original, replayer.baseline.limits
        self._began = monotonic()
        self._seconds = deadline - self._began
        self._found = Findings(Gain(self._original, 1))

    def run(self) -> Findings:
        self._try(self._original)
        self._local_sizes(until=0.55)
        self._padding(until=0.65)
        self._smaller_global_size(until=0.8)
        if self._replayer.launch.has_source:
            self._options(until=0.92)
        return self._found

    def _has_time(self, share: float) -> bool:
        return monotonic() < self._began + share * self._seconds

    def _try(self, choice: Choice, *, thorough: bool = False) -> Trial:
        self._found.trials.append(trial := self._replayer.trial(choice, thorough=thorough))
        self._on_trial(self._found.trials)
        return trial

    def _trial_of(self, choice: Choice) -> Trial:
        return next(trial for trial in self._found.trials if trial.choice == choice)

    def _race(self, choices: list[Choice]) -> list[list[int]]:
        return self._replayer.race(choices, min(max(self._seconds, 0) / 40, 1.5))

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

    def _sweep(self, base: Choice, untried: list[Size], most: int, until: float) -> list[Trial]:
        """Tries local sizes. If one changes the results, none is safe and only it is returned."""
        trials: dict[Size, Trial] = {}
        while untried and len(trials) < most and (self._has_time(until) or not trials):
            best = min(trials, key=lambda size: trials[size].duration_ns, default=None)
            if not trials and self._limits.may_use_groups and base.local_size:
                size = sizes.safest_first(untried, base.local_size)
            else:
                size = sizes.likeliest(untried, trials, best)
            untried.remove(size)
            trial = trials[size] = self._try(attrs.evolve(base, local_size=size))
            if self._is_wrong(trial):
                self._replayer.stop()  # It may have written outside its buffers too.
                return [trial]
        return list(trials.values())

    def _is_wrong(self, trial: Trial) -> bool:
        """Whether results differ by more than rounding, which on a CPU depends on the size."""
        if trial.difference is None:
            return False
        return self._limits.uses_local_memory or trial.difference.relative > ROUNDING

    # ---- The stages

    def _local_sizes(self, until: float) -> None:
        found, untried = self._found, sizes.dividing(self._original, self._limits)
        trials = self._sweep(self._original, untried, MAX_SIZES, until)
        if trials and self._is_wrong(trials[0]):
            found.needs_its_size = trials[0]
            return
        found.sizes_tried, found.sizes_left = len(trials) + 1, len(untried)
        if trials and self._original.local_size and not self._limits.may_use_groups:
            trials.append(self._try(attrs.evolve(self._original, local_size=None)))
            found.sizes_tried += 1
        winner = self._fastest_size(trials)
        found.best = self._confirm(winner, self._original, LEAST_GAIN) or found.best

    def _padding(self, until: float) -> None:
        found = self._found
        is_awkward = any(n % 32 and n > 32 for n in self._original.global_size)
        if is_awkward and not found.needs_its_size and not self._limits.uses_local_memory:
            untried = sizes.needing_padding(self._original, self._limits)
            base = attrs.evolve(self._original, padded=True)
            trials = self._sweep(base, untried, MAX_PADDED_SIZES, until)
            found.padded = self._confirm(
                self._fastest_size(trials), found.best.choice, WORTH_AN_EDIT
            )

    def _smaller_global_size(self, until: float) -> None:
        best = self._found.best.choice
        smallest = self._trial_of(best)
        for axis, group in enumerate(best.local_size or (1,) * len(best.global_size)):
            while smallest.choice.global_size[axis] >= 2 * group and self._has_time(until):
                halved = list(smallest.choice.global_size)
                halved[axis] = ceil(halved[axis] / (2 * group)) * group
                trial = self._try(attrs.evolve(best, global_size=tuple(halved)))
                if trial.duration_ns > LUCK * smallest.duration_ns:  # Wrong, or no less work.
                    break
                smallest = trial
        if smallest.choice != best:
            self._found.smaller = self._confirm(smallest, best, WORTH_AN_EDIT)

    def _options(self, until: float) -> None:
        found, base = self._found, self._found.best.choice
        for added in OPTIONS:
            if self._has_time(until) and not {*added.split()} & {*base.options.split()}:
                choice = attrs.evolve(base, options=f"{base.options} {added}".strip())
                trial = self._try(choice, thorough=True)
                rival = found.inexact[-1] if found.inexact and trial.difference else found.best
                if (gain := self._confirm(trial, rival.choice, WORTH_AN_EDIT)) is None:
                    continue
                if trial.difference:
                    found.inexact.append(gain)
                else:
                    found.best = gain
        found.inexact = [gain for gain in found.inexact if gain.speedup > found.best.speedup]
