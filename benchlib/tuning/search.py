"""The search for a faster way to build and launch a kernel, with its source as it is."""

from __future__ import annotations

import re
from math import ceil, inf

import attrs

from benchlib.tuning import sizes
from benchlib.tuning.bench import LUCK, WORTH_AN_EDIT, Bench, Gain
from benchlib.tuning.launch import Choice
from benchlib.tuning.patched import option_words, with_options
from benchlib.tuning.profile import Facts
from benchlib.tuning.trials import LEAST_GAIN, Trial

OPTIONS = (
    "-cl-single-precision-constant",
    "-cl-mad-enable",
    "-cl-fast-relaxed-math",
    "-cl-single-precision-constant -cl-fast-relaxed-math",
)
MAX_PADDED_SIZES = 12

_ONLY_COSTS = re.compile(r"-cl-opt-disable|-g|-O\d|-cl-nv-(opt-level|maxrregcount)=\d+")
"""Options that promise nothing of the results."""


@attrs.define
class Findings:
    """Of the input that was searched on. Each gain is with equal results, unless it says not."""

    sized: Gain | None = None
    runners_up: list[Gain] = attrs.Factory(list)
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
    edited: list[Gain] = attrs.Factory(list)
    edits_left: int = 0
    notes: list[str] = attrs.Factory(list)
    """On edits that were not tried, or were asked for and failed."""


class Search:
    """Tries sizes and options, and leaves each stage time for those after it."""

    def __init__(self, bench: Bench, facts: Facts) -> None:
        self._bench, self._facts, self._limits = bench, facts, bench.limits
        self._base, self._found = bench.original, Findings()

    def run(self) -> Findings:
        replayer, common = self._bench.replayer, self._facts.common_size
        is_awkward = any(
            side % 32 and whole > 32
            for side, whole in zip(common, self._base.global_size, strict=True)
        )
        padded = MAX_PADDED_SIZES if is_awkward and self._may_pad() else 0
        can_compare = not replayer.baseline.is_erratic
        options = len(OPTIONS) if replayer.launch.has_source and can_compare else 0

        if options:
            self._own_options()
        self._local_sizes(later_trials=padded + 2 + 2 * options)
        if padded and not self._found.needs_its_size:
            self._padding(later_trials=2 + 2 * options)
        if can_compare:
            self._smaller_global_size(later_trials=2 * options)
        for added in OPTIONS[:options]:
            if not {*added.split()} & {*self._base.options.split()}:
                self._option(with_options(self._base.options, [], [added]))
        return self._found

    def _may_pad(self) -> bool:
        """It can be given the unpadded size in place of `get_global_size`, but nothing else."""
        return not self._limits.uses_local_memory and {*self._limits.by_size} <= {"get_global_size"}

    @property
    def _best(self) -> Choice:
        return self._found.sized.choice if self._found.sized else self._base

    def _own_options(self) -> None:
        """They come first, since an unoptimised kernel says little of an optimised one."""
        own = self._base.options
        costly = [word for word in option_words(own) if _ONLY_COSTS.fullmatch(word)]
        for removed in [[word] for word in costly] + [costly] * (len(costly) > 1):
            self._option(with_options(own, removed, []))
        equal = [gain.choice for gain in self._found.options if not gain.difference]
        if equal and self._facts.has_own_options:
            self._base = equal[-1]

    def _local_sizes(self, later_trials: int) -> None:
        bench, found, base = self._bench, self._found, self._base
        untried = sizes.dividing(base, self._facts.common_size, self._limits)
        trials = bench.sweep(base, untried, later_trials=later_trials)
        if trials and bench.is_wrong(trials[0]):
            found.needs_its_size = trials[0]
            return
        if trials and base.local_size and not self._limits.may_use_groups:
            trials.append(bench.trial(attrs.evolve(base, local_size=None)))
        found.sizes_tried += sum(trial.duration_ns < inf for trial in trials)
        found.sizes_left = len(untried)
        found.seconds_left = len(untried) * bench.trial_s
        found.sized = bench.confirm(bench.fastest(trials), base, LEAST_GAIN)
        if found.sized and self._facts.has_other_sizes:
            found.runners_up = list(bench.runners_up(found.sized.choice))

    def _padding(self, later_trials: int) -> None:
        bench, base = self._bench, attrs.evolve(self._base, padded=True)
        untried = sizes.needing_padding(base, self._facts.common_size, self._limits)
        trials = bench.sweep(base, untried, MAX_PADDED_SIZES, later_trials)
        self._found.padded = bench.confirm(bench.fastest(trials), self._best, WORTH_AN_EDIT)

    def _smaller_global_size(self, later_trials: int) -> None:
        bench, best = self._bench, self._best
        smallest = bench.trials[best]
        for axis, group in enumerate(best.local_size or (1,) * len(best.global_size)):
            while smallest.choice.global_size[axis] >= 2 * group and bench.has_time(
                later_trials, 1
            ):
                halved = list(smallest.choice.global_size)
                halved[axis] = ceil(halved[axis] / (2 * group)) * group
                trial = bench.trial(attrs.evolve(best, global_size=tuple(halved)))
                if trial.duration_ns > LUCK * smallest.duration_ns:  # Wrong, or no less work.
                    break
                smallest = trial
        if smallest.choice != best:
            self._found.smaller = bench.confirm(smallest, best, WORTH_AN_EDIT)

    def _option(self, options: str) -> None:
        """It must beat those before it, unless it keeps the results and they do not."""
        bench, found, base = self._bench, self._found, self._best
        if not bench.has_time(races=1) and len(bench.trials) > 1:
            found.options_left += 1
            return
        trial = bench.trial(attrs.evolve(base, options=options), thorough=True)
        rivals = [g.choice for g in found.options if trial.difference or not g.difference]
        rival = min([base, *rivals], key=lambda each: bench.trials[each].duration_ns)
        if gain := bench.confirm(trial, rival, WORTH_AN_EDIT):
            found.options.append(gain)
