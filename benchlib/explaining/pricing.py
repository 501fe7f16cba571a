"""Times suspects' experiments in turns with the kernel, and keeps those that cost something."""

from __future__ import annotations

from contextlib import suppress
from statistics import median
from typing import NamedTuple

from benchlib.explaining.suspect import Experiment, Finding, Suspect
from benchlib.hardware.isolated import Failure
from benchlib.model.units import duration, times
from benchlib.tuning.launch import Choice
from benchlib.tuning.replayer import Replayer
from benchlib.tuning.trials import MORE_RACES, is_gain_hidden, speedup

RACE_S, ROUNDS = 1.0, 15
"""A race ends after about the one or the other."""
TURN_NS = 2_000_000
"""What a run takes beyond its kernel."""
STEADY_NS = 300_000_000
"""A launch that takes so long is timed well enough by one run."""
LOST = 1.5
"""An experiment that takes so many times as long as the kernel is not run again."""
NO_LIMIT = 1.25
"""A mover that takes so many times as long as the kernel does something else."""


class Prices:
    def __init__(
        self,
        replayer: Replayer,
        original: Choice,
        movers: list[Choice],
        experiments: list[Experiment],
    ) -> None:
        """No fix can be faster than the fastest of the `movers`."""
        usual_ns, self._disagreeing = replayer.baseline.duration_ns, set[Choice]()
        once = {original: usual_ns}
        for experiment in *map(Experiment, movers), *experiments:
            trial = replayer.trial(experiment.choice, thorough=True)
            if experiment.must_agree and trial.difference:
                self._disagreeing.add(experiment.choice)
            elif not trial.failure:
                once[experiment.choice] = round(trial.duration_ns)
        raced = {original: [usual_ns]}
        if usual_ns < STEADY_NS:
            rivals = [each for each in once if once[each] < LOST * usual_ns or each in movers]
            seconds = min(ROUNDS * sum(once[each] + TURN_NS for each in rivals) / 1e9, RACE_S)
            with suppress(Failure):  # An experiment may crash only now and then.
                raced = dict(zip(rivals, replayer.race(rivals, seconds), strict=True))
                for _ in range(MORE_RACES):
                    if any(is_gain_hidden(raced[original], each) for each in raced.values()):
                        for each, more in zip(rivals, replayer.race(rivals, seconds), strict=True):
                            raced[each] += more
        self._original = raced[original]
        self._durations = {each: [ns] * len(self._original) for each, ns in once.items()} | raced
        self.original_ns = median(self._original)
        moving = (median(self._durations[mover]) for mover in movers if mover in once)
        self.limit_ns = min((ns for ns in moving if ns < NO_LIMIT * self.original_ns), default=None)

    def findings(self, suspects: list[Suspect]) -> list[Finding]:
        """The costliest first, with one of each kind. Those without a price come last."""
        priced = [each for each in map(self._priced, suspects) if each]
        best: dict[str, Finding] = {}
        for each in sorted(priced, key=lambda each: -each.gain):
            best.setdefault(each.finding.kind, each.finding)
        return list(best.values())

    def _priced(self, suspect: Suspect) -> _Priced | None:
        if any(each.choice in self._disagreeing for each in suspect.experiments):
            return None
        timed = [each for each in suspect.experiments if each.choice in self._durations]
        clear = [e for e in timed if not e.is_mixed and self.gain(e) >= suspect.least_speedup]
        best = max(clear or timed, key=self.gain, default=None)
        gain = self.gain(best) if best else self.original_ns / (self.limit_ns or 1)
        if gain < suspect.least_speedup:
            return None
        rank, figure, price = 1.0, None, ""
        if best and not best.is_mixed:
            rank, figure = gain, None if best.is_partial(gain) else round(gain, 3)
            bound, cost = "up to" if figure else "at least", self.original_ns * (1 - 1 / gain)
            price = f" That costs {bound} {duration(cost)} ({times(gain)} as fast without it)."
        text = f"{suspect.evidence}.{price} {suspect.change}."
        return _Priced(rank, Finding(suspect.kind, [*dict.fromkeys(suspect.lines)], text, figure))

    def gain(self, experiment: Experiment) -> float:
        """1 if it failed, or if the difference may be noise."""
        if experiment.choice not in self._durations:
            return 1
        pairs = zip(self._original, self._durations[experiment.choice], strict=True)
        fixed = [max(experiment.fixed_ns(*pair), self.limit_ns or 1) for pair in pairs]
        return speedup(self._original, list(map(round, fixed)))


class _Priced(NamedTuple):
    gain: float
    finding: Finding
