"""Trials, races and sweeps of local sizes, within the time that a search has."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from statistics import median
from time import monotonic
from typing import NamedTuple

import attrs

from benchlib.hardware.isolated import Failure
from benchlib.tuning import sizes
from benchlib.tuning.differences import ROUNDING, Difference
from benchlib.tuning.launch import Choice, Size
from benchlib.tuning.replayer import Replayer
from benchlib.tuning.trials import (
    FEW_ROUNDS,
    LEAST_GAIN,
    MORE_RACES,
    Trial,
    is_gain_hidden,
    speedup,
)

FINALISTS, RUNNERS_UP = 6, 2
RACE_SHARE = 0.025
"""Of the time, for each race."""
LEAST_RACE_S = 0.05
LUCK = 2
"""How far off the time of a single trial may be."""
WORTH_AN_EDIT = 1.1
"""What a change must gain over the best choice, if it asks more of the user than that does."""


class Gain(NamedTuple):
    choice: Choice
    speedup: float
    """Over the original."""
    difference: Difference | None = None


class Bench:
    def __init__(self, replayer: Replayer, seconds: float, on_trial: Callable[[int], None]) -> None:
        self.replayer, self._on_trial = replayer, on_trial
        self.original, self.limits = replayer.launch.original, replayer.baseline.limits
        self.trials: dict[Choice, Trial] = {}
        self._deadline, self._stage_s, self._trials_s = monotonic() + seconds, seconds, 0.0
        self._seconds = seconds

    # ---- Time

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - monotonic(), 0)

    @property
    def trial_s(self) -> float:
        return self._trials_s / max(len(self.trials), 1)

    @contextmanager
    def stage(self, share: float) -> Iterator[None]:
        """Inside it, the time is up once this share of what is left has gone."""
        outer, self._stage_s = (self._deadline, self._stage_s), share * self.seconds_left
        self._deadline = monotonic() + self._stage_s
        yield
        self._deadline, self._stage_s = outer

    def has_time(self, later_trials: int = 0, races: int = 0) -> bool:
        """For a trial and so many races. What comes later may claim only half of the stage."""
        round_s = 2 * min(trial.duration_ns for trial in self.trials.values()) / 1e9
        races_s = races * max(RACE_SHARE * self._stage_s, FEW_ROUNDS * round_s)
        kept_s = min(races_s + later_trials * self.trial_s, self._stage_s / 2)
        return self.trial_s + kept_s < self.seconds_left

    # ---- Trials and races

    def trial(self, choice: Choice, *, thorough: bool = False) -> Trial:
        """One with wrong results is timed only if `thorough`. None is made twice."""
        known = self.trials.get(choice)
        if known is None or (thorough and known.difference and known.duration_ns == inf):
            began = monotonic()
            right = (trial.duration_ns for trial in self.trials.values() if trial.agrees)
            known = self.replayer.trial(choice, LUCK * min(right, default=inf), thorough=thorough)
            self.trials[choice] = known
            self._trials_s += monotonic() - began
            self._on_trial(len(self.trials))
        return known

    def _race(self, choices: list[Choice]) -> list[list[int]]:
        return self.replayer.race(choices, min(max(RACE_SHARE * self._stage_s, LEAST_RACE_S), 1.5))

    def _is_cheap_to_race(self, *trials: Trial) -> bool:
        race_s = FEW_ROUNDS * sum(trial.duration_ns for trial in trials) / 1e9
        return race_s < max(LUCK * RACE_SHARE * self._seconds, LEAST_RACE_S)

    def gain_over(self, rival: Choice, choice: Choice) -> float:
        """How many times as fast it is, or 1 if that may be noise. 0 if it fails or is wrong."""
        own, other = self.trial(choice), self.trial(rival)
        if inf in (own.duration_ns, other.duration_ns):
            return 0 if own.duration_ns == inf else inf
        ratio = speedup([int(other.duration_ns)], [int(own.duration_ns)])
        if not (1 / LUCK**2 < ratio < LUCK**2 and self._is_cheap_to_race(own, other)):
            return ratio
        with suppress(Failure):
            return speedup(*self._race([rival, choice]))
        return 0

    def _race_leaders(self, trials: list[Trial]) -> Trial:
        """The fastest of the first few trials when timed in turns, or of fewer if time is short."""
        affordable = 0.01 * self._seconds * 1e9 / trials[0].duration_ns
        finalists = trials[: min(int(affordable), FINALISTS)]
        with suppress(Failure):
            if len(finalists) > 1:
                medians = [median(each) for each in self._race([t.choice for t in finalists])]
                return finalists[medians.index(min(medians))]
        return trials[0]

    def fastest(self, trials: list[Trial]) -> Trial | None:
        """A machine's pace drifts, so the leaders are timed again in turns, and then their winner
        with the sizes next to it."""
        timed = sorted((t for t in trials if t.duration_ns < inf), key=lambda t: t.duration_ns)
        if not timed:
            return None
        leader = self._race_leaders(timed)
        if not (centre := leader.choice.local_size):
            return leader
        sized = [t for t in timed if t.choice.local_size and t.choice.build == leader.choice.build]
        sized.sort(key=lambda trial: sizes.distance(trial.choice.local_size or (), centre))
        return self._race_leaders(sized)

    def confirm(self, winner: Trial | None, rival: Choice, margin: float) -> Gain | None:
        """The winner's gain, if it beats `rival` afresh: the best of many was partly lucky."""
        other = self.trials[rival]
        luck = LUCK if winner and self._is_cheap_to_race(winner, other) else 1
        if not winner or winner.duration_ns * margin >= luck * other.duration_ns:
            return None
        with suppress(Failure):  # One that fails only now and then is no winner.
            choices = list(dict.fromkeys([self.original, rival, winner.choice]))
            times = dict(zip(choices, self._race(choices), strict=True))
            for _ in range(MORE_RACES):
                if any(is_gain_hidden(times[each], times[winner.choice]) for each in choices):
                    for choice, more in zip(choices, self._race(choices), strict=True):
                        times[choice] += more
            gain = speedup(times[self.original], times[winner.choice])
            if gain > 1 and speedup(times[rival], times[winner.choice]) >= margin:
                return Gain(winner.choice, gain, winner.difference)
        return None

    def runners_up(self, winner: Choice) -> Iterator[Gain]:
        """Good local sizes that are unlike its own, and so may suit its other launches better."""
        taken = [winner.local_size]
        for trial in sorted(self.trials.values(), key=lambda trial: trial.duration_ns):
            size = trial.choice.local_size
            is_unlike = size and all(not t or sizes.distance(size, t) >= 3 for t in taken)
            is_alike = attrs.evolve(trial.choice, local_size=winner.local_size) == winner
            if is_unlike and is_alike and trial.agrees and len(taken) <= RUNNERS_UP:
                taken.append(size)
                yield from filter(None, [self.confirm(trial, self.original, LEAST_GAIN)])

    def sweep(
        self, base: Choice, untried: list[Size], most: float = inf, later_trials: int = 0
    ) -> list[Trial]:
        """Tries local sizes. If one changes the results, none is safe and only it is returned."""
        known = ((size, self.trials.get(attrs.evolve(base, local_size=size))) for size in untried)
        trials = {size: trial for size, trial in known if trial}
        untried[:] = [size for size in untried if size not in trials]
        while untried and len(trials) < most and (self.has_time(later_trials, 4) or not trials):
            best = min(trials, key=lambda size: trials[size].duration_ns, default=None)
            if not trials and self.limits.may_use_groups and base.local_size:
                size = sizes.safest_first(untried, base.local_size)
            else:
                size = sizes.likeliest(untried, trials, best)
            untried.remove(size)
            trials[size] = self.trial(attrs.evolve(base, local_size=size))
            if self.is_wrong(trials[size]):
                self.replayer.stop()  # It may have written beyond the guards too.
                break
        return [trial for trial in trials.values() if self.is_wrong(trial)] or [*trials.values()]

    def is_wrong(self, trial: Trial) -> bool:
        """Whether results differ by more than rounding, which on a CPU depends on the size."""
        if trial.difference is None:
            return self.limits.may_use_groups and "crashed" in (trial.failure or "")
        return self.limits.uses_local_memory or trial.difference.relative > ROUNDING
