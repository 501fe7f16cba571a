"""What a search found, in words and as result.json."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil, isfinite

import attrs

from benchlib.model.units import count, duration, share, times
from benchlib.render.text import place
from benchlib.tuning.checking import Checks
from benchlib.tuning.launch import Choice, Launch
from benchlib.tuning.outcome import Outcome, decide
from benchlib.tuning.profile import Facts, Profile
from benchlib.tuning.search import Findings, Gain
from benchlib.tuning.trials import Baseline, Trial

MOST = 0.9


def subject(facts: Facts) -> str:
    return f"{facts.name} at {place(facts.line)}" if facts.line else facts.name


def faults(baseline: Baseline) -> Iterator[str]:
    """Of the original."""
    if baseline.is_erratic:
        yield f"The original may have a race: from one run to the next, {baseline.noise}."
    if baseline.overrun:
        yield f"The original has a fault: {baseline.overrun}. So may a change, unnoticed."


class Answer:
    def __init__(
        self, launch: Launch, baseline: Baseline, found: Findings, checks: Checks, profile: Profile
    ) -> None:
        self._launch, self._baseline, self._profile = launch, baseline, profile
        self._found, self._checks, self._facts = found, checks, profile.facts(launch)
        self.outcome = decide(launch, baseline, found, checks, self._facts)

    def sentences(self, seconds: float, searches: int) -> list[str]:
        """The answer, and then the notes on it. `seconds` is what all searches were given."""
        gains = [f"{words} {self._worth(gain)}" for words, gain in self._gains()]
        is_kept = self.outcome.best.speedup == 1 and not self.outcome.padded
        if is_kept and (why := self._why_no_gain()):
            gains.append(f"{why}.")
        untried = self._untried(seconds, searches)
        first, *others = *gains, *faults(self._baseline), *self._caveats(), *untried
        lead = subject(self._facts)
        return [f"{lead}: {first}", *(each[0].upper() + each[1:] for each in others)]

    def _gains(self) -> Iterator[tuple[str, Gain]]:
        def faster(gain: Gain) -> str:
            return f"{change(self._launch.original, gain.choice)} is {times(gain.speedup)} as fast"

        best, padded, smaller, doubtful = self.outcome
        if best.speedup > 1:
            yield f"{faster(best)}, with equal results.", best
        guard = " The kernel must then return at once for the added work items"
        if self._baseline.limits.by_size or not self._launch.has_source:
            guard += ", and be given the unpadded size to use in place of get_global_size"
        if padded:
            yield f"{faster(padded)}.{guard}.", padded
        if smaller:
            doubt = "Check whether the other work items are ever needed."
            yield f"{faster(smaller)}, with equal results. {doubt}", smaller
        for gain, objection in doubtful:
            yield f"{faster(gain)}, but {objection}." + f"{guard}." * gain.choice.padded, gain

    def _timed(self, gain: Gain) -> list[tuple[Facts, float]]:
        """Each size that the change reaches and was timed at, with its speed-up there."""
        timed = self._checks.speedups.get(gain.choice, [])
        others = [(self._profile.facts(launch), ratio) for launch, ratio in timed]
        return [(self._facts, gain.speedup), *(o for o in others if o[0].line == self._facts.line)]

    def _worth(self, gain: Gain) -> str:
        own_ns = sum(facts.device_ns for facts, _ in self._timed(gain))
        new_ns = sum(facts.device_ns / ratio for facts, ratio in self._timed(gain))
        now, then = (self._profile.run_ns(self._facts.name, ns) for ns in (0, own_ns - new_ns))
        if now is None or then is None:
            return f"These launches: {duration(own_ns)} → about {duration(new_ns)}."
        return f"The run: {duration(now)} → about {duration(then)}."

    def _why_no_gain(self) -> str | None:
        found, limits = self._found, self._baseline.limits
        size = f"local size {self._launch.local_size}"
        if trial := found.needs_its_size:
            other = f"with {trial.choice.local_size}, {trial.difference or trial.failure}"
            return f"keep {size}. The results depend on it: {other}"
        if found.sized:
            wrong = self._checks.objections.get(found.sized.choice)
            faster = found.sized.choice.local_size
            return wrong and f"keep {size}. {faster} is faster, but changes the results{wrong}"
        if limits.has_required_size:
            return f"{size} is fixed by reqd_work_group_size"
        if found.sizes_left:
            return f"no local size that was tried is faster than {self._launch.local_size}"
        if found.sizes_tried < 2 and limits.uses_local_memory:
            return f"keep {size}, for which its local memory was sized"
        if found.sizes_tried < 2:
            return "no other local size suits every global size of that line"
        return f"{size} is already the best of the {found.sizes_tried} sizes that work"

    def _caveats(self) -> Iterator[str]:
        launch, facts, limits = self._launch, self._facts, self._baseline.limits
        best, padded, smaller, _ = self.outcome
        own_ns, kernel = sum(each.device_ns for each, _ in self._timed(best)), facts.kernel
        if own_ns < MOST * kernel.device_ns:
            more = len(self._timed(best)) - 1
            sizes = f"{launch.global_size}" + f" and {count(more, 'other')}" * bool(more)
            like = f"launches with global size {sizes} of this build"
            part = share(own_ns, kernel.device_ns)
            yield f"this is about {like}, which take {part} of the kernel's time."
        if facts.is_idle:
            own, mean = duration(launch.duration_ns), duration(facts.mean_ns)
            yield f"the captured launch is not typical: it took {own}, and their mean is {mean}."
        if best.choice.local_size not in (launch.local_size, None):
            yield f"each global size of that line must stay a multiple of {best.choice.local_size}."
        if (gain := best if best.speedup > 1 else padded or smaller) is None:
            return
        builds = ["other builds"] if facts.has_other_builds else []
        others = facts.shares_its_line or builds
        if others and attrs.evolve(gain.choice, options=launch.options) != launch.original:
            yield f"change the sizes for this kernel alone: that line also launches {others[0]}."
        if noise := self._baseline.noise:
            yield f"equal means as equal as two runs of the original, where {noise}."
        uses = "uses local memory" if limits.uses_local_memory else "may use group ids"
        care = f", least of all for a kernel that {uses}" if limits.may_use_groups else ""
        checked = f"{len(self._checks.passed[gain.choice])} of {kernel.count:,} launches"
        yield f"equal results in {checked} are no proof for other data{care}."

    def _untried(self, seconds: float, searches: int) -> Iterator[str]:
        found = self._found
        left = (found.sizes_left, "less likely local size"), (found.options_left, "build option")
        if untried := " and ".join(count(number, noun) for number, noun in left if number):
            more = ceil(max(2 * seconds, seconds + 2 * searches * found.seconds_left, 10))
            yield f"time ran out with {untried} untried. To go further, give --seconds {more}."


def change(old: Choice, new: Choice) -> str:
    edits = [
        f"{name} {after} instead of {before}"
        for name, before, after in (
            ("global size", old.global_size, new.global_size),
            ("local size", old.local_size, new.local_size),
        )
        if after != before
    ]
    if new.padded:
        edits.append("padding each global size to a multiple of that")
    if new.options != old.options:
        edits.append(f"building with {new.options.removeprefix(old.options).strip()}")
    return " and ".join(edits)


def as_json(outcome: Outcome, trials: list[Trial]) -> dict[str, object]:
    best, padded, smaller, doubtful = outcome
    return _fields(best) | {
        "padded": padded and _fields(padded),
        "smaller": smaller and _fields(smaller),
        "inexact": [_fields(gain) | {"objection": why} for gain, why in doubtful],
        "trials": list(map(_fields, trials)),
    }


def _fields(outcome: Gain | Trial) -> dict[str, object]:
    fields: dict[str, object] = {
        "local_size": outcome.choice.local_size,
        "options": outcome.choice.options,
        "global_size": outcome.choice.padded_size,
        "difference": outcome.difference and str(outcome.difference),
    }
    if isinstance(outcome, Gain):
        return fields | {"speedup": round(outcome.speedup, 3)}
    timed = outcome.duration_ns if isfinite(outcome.duration_ns) else None
    return fields | {"duration_ns": timed, "equal": outcome.agrees, "failure": outcome.failure}
