"""What a search found, in words."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil
from operator import attrgetter

from benchlib.analysis.advisor.words import listed
from benchlib.model.units import count, duration, share, times
from benchlib.render.text import place
from benchlib.tuning.bench import Gain
from benchlib.tuning.launch import Choice
from benchlib.tuning.outcome import Judge
from benchlib.tuning.patched import Patched, not_among
from benchlib.tuning.profile import MOST, Facts
from benchlib.tuning.search import Findings
from benchlib.tuning.trials import Baseline


def subject(facts: Facts) -> str:
    return f"{facts.name} at {place(facts.line)}" if facts.line else facts.name


def faults(baseline: Baseline) -> Iterator[str]:
    """Of the original."""
    if baseline.is_erratic:
        yield f"The original may have a race: from one run to the next, {baseline.noise}."
    if baseline.overrun:
        yield f"The original has a fault: {baseline.overrun}. So may a change, unnoticed."


class Answer:
    def __init__(self, judge: Judge, found: Findings) -> None:
        self._judge, self._found, self.outcome = judge, found, judge.outcome(found)
        self._launch, self._baseline, self._facts = judge.launch, judge.baseline, judge.facts
        self.chosen = self.outcome.rewritten or self.outcome.best

    def sentences(self, seconds: float, searches: int) -> list[str]:
        """The answer, and then the notes on it. `seconds` is what all searches were given."""
        gains = [f"{words} {self._worth(gain)}" for words, gain in self._gains()]
        if self.chosen.speedup == 1 and not self.outcome.padded and (why := self._why_no_gain()):
            gains.append(f"{why}.")
        notes = *self._caveats(), *self._found.notes, *self._untried(seconds, searches)
        first, *others = *gains, *faults(self._baseline), *notes
        lead = subject(self._facts)
        return [f"{lead}: {first}", *(each[0].upper() + each[1:] for each in others)]

    def _gains(self) -> Iterator[tuple[str, Gain]]:
        def faster(gain: Gain) -> str:
            words, pace = (
                change(self._launch.original, gain.choice),
                f"{times(gain.speedup)} as fast",
            )
            return (
                f"with {words} it is {pace}"
                if isinstance(gain.choice, Patched)
                else f"{words} is {pace}"
            )

        best, padded, smaller, doubtful, rewritten, doubtful_edit = self.outcome
        if rewritten:
            yield f"{faster(rewritten)}, with equal results.", rewritten
        if best.speedup > 1:
            lead = "with the source as it is, " * bool(rewritten)
            yield f"{lead}{faster(best)}, with equal results.", best
        guard = " The kernel must then return at once for the added work items"
        if self._baseline.limits.by_size or not self._launch.has_source:
            guard += ", and be given the unpadded size to use in place of get_global_size"
        least = rewritten.speedup if rewritten else 1
        if padded and padded.speedup > least:
            yield f"{faster(padded)}.{guard}.", padded
        if smaller and smaller.speedup > least:
            doubt = "Check whether the other work items are ever needed."
            yield f"{faster(smaller)}, with equal results. {doubt}", smaller
        for gain, objection in *doubtful, *filter(None, [doubtful_edit]):
            if gain.speedup > least:
                yield f"{faster(gain)}, but {objection}." + f"{guard}." * gain.choice.padded, gain

    def _reached_ns(self, gain: Gain) -> int:
        """The time of all sizes that it was timed at."""
        return self._facts.device_ns + sum(f.device_ns for f, _ in self._judge.timed(gain.choice))

    def _worth(self, gain: Gain) -> str:
        own_ns = self._reached_ns(gain)
        new_ns, profile = own_ns / gain.speedup, self._judge.profile
        now, then = (profile.run_ns(self._facts.name, ns) for ns in (0, own_ns - new_ns))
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
            faster = f"keep {size}. {found.sized.choice.local_size} is faster"
            if wrong := self._judge.checks.objections.get(found.sized.choice):
                return f"{faster}, but changes the results{wrong}"
            return None if self.outcome.doubtful else f"{faster} only at some of its sizes"
        if limits.has_required_size:
            return f"{size} is fixed by reqd_work_group_size"
        if found.sizes_left:
            own = self._launch.local_size or "the driver's choice"
            return f"no local size that was tried is faster than {own}"
        if found.sizes_tried < 2 and limits.uses_local_memory:
            return f"keep {size}, for which its local memory was sized"
        if found.sizes_tried < 2:
            return "no other local size suits every global size of that line"
        return f"{size} is already the best of the {found.sizes_tried} sizes that work"

    def _caveats(self) -> Iterator[str]:
        launch, facts, limits = self._launch, self._facts, self._baseline.limits
        best, kernel = self.chosen, facts.kernel
        if (own_ns := self._reached_ns(best)) < MOST * kernel.device_ns:
            more = len(self._judge.timed(best.choice))
            sizes = f"{launch.global_size}" + f" and {count(more, 'other')}" * bool(more)
            like = f"launches with global size {sizes} of this build"
            part = share(own_ns, kernel.device_ns)
            yield f"this is about {like}, which take {part} of the kernel's time."
        if facts.is_idle:
            own, mean = duration(launch.duration_ns), duration(facts.mean_ns)
            yield f"the captured launch is not typical: it took {own}, and their mean is {mean}."
        if (local := best.choice.local_size) != launch.local_size and local and max(local) > 1:
            lines = facts.lines_for(best.choice)
            where = listed(map(place, lines)) if lines[1:] else "that line"
            yield f"each global size of {where} must stay a multiple of {local}."
        if (
            gain := best if best.speedup > 1 else self.outcome.padded or self.outcome.smaller
        ) is None:
            return
        builds = ["other builds"] if facts.has_other_builds else []
        others = facts.shares_its_line or builds
        sizes_of = attrgetter("global_size", "local_size", "padded")
        if others and sizes_of(gain.choice) != sizes_of(launch.original):
            yield f"change the sizes for this kernel alone: that line also launches {others[0]}."
        yield from gain.choice.cautions if isinstance(gain.choice, Patched) else ()
        if noise := self._baseline.noise:
            yield f"equal means as equal as two runs of the original, where {noise}."
        uses = "uses local memory" if limits.uses_local_memory else "may use group ids"
        care = f", least of all for a kernel that {uses}" if limits.may_use_groups else ""
        if isinstance(gain.choice, Patched) and gain.choice.may_round:
            care = ", on which the last bits may differ"
        passed = len(self._judge.checks.passed[gain.choice])
        checked = f"{passed} of {max(passed, kernel.count):,} launches"
        yield f"equal results in {checked} are no proof for other data{care}."

    def _untried(self, seconds: float, searches: int) -> Iterator[str]:
        found = self._found
        left = (
            (found.sizes_left, "less likely local size"),
            (found.options_left, "build option"),
            (found.edits_left, "edit"),
        )
        if untried := listed(count(number, noun) for number, noun in left if number):
            more = ceil(max(2 * seconds, min(seconds + 2 * searches * found.seconds_left, 600), 10))
            yield f"time ran out with {untried} untried. To go further, give --seconds {more}."


def change(old: Choice, new: Choice) -> str:
    edits = [words for words in new.changes if words] if isinstance(new, Patched) else []
    edits += (
        f"{name} {after} instead of {before}"
        for name, before, after in (
            ("global size", old.global_size, new.global_size),
            ("local size", old.local_size, new.local_size),
        )
        if after != before
    )
    if new.padded:
        edits.append("padding each global size to a multiple of that")
    for way, words in (
        ("without", not_among(old.options, new.options)),
        ("with", not_among(new.options, old.options)),
    ):
        if words := [word for word in words if not word.startswith("-D")]:
            edits.append(f"building {way} {' '.join(words)}")
    return listed(edits, most=len(edits))
