"""Tunes one captured kernel: with its source as it is, then with edits, and checks what wins."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import attrs

from benchlib.editing.proposals import Proposals, led_by, propose
from benchlib.editing.search import EditSearch
from benchlib.explaining.examiner import Examiner
from benchlib.explaining.explanation import Explanation, explained
from benchlib.hardware.isolated import Failure
from benchlib.tuning.answer import Answer
from benchlib.tuning.bench import Bench
from benchlib.tuning.checking import check
from benchlib.tuning.launch import Choice, Launch
from benchlib.tuning.outcome import Judge, to_check
from benchlib.tuning.profile import Facts, Profile
from benchlib.tuning.search import Findings, Search
from benchlib.tuning.trials import Trial

AS_IT_IS = 0.35
"""The share of the time for the source as it is, if there are edits to try."""
LEAST_SEARCHING = 0.6
"""The share that the search keeps, however long explaining has taken."""
STARTS_TO_EXPLAIN, RUNS_TO_EXPLAIN = 6, 60
"""Explaining takes about as long as so many starts of the worker, and runs of the kernel."""


class Tuned(NamedTuple):
    answer: Answer
    trials: list[Trial]
    macros: frozenset[str]
    explanation: Explanation | None
    """None if there was no time for one."""


def tune(
    folder: Path,
    profile: Profile,
    asked: Mapping[str, list[str]],
    seconds: float,
    on_trial: Callable[[int], None],
) -> Tuned:
    """`asked` has values to try for macros. It raises `Failure` if the kernel cannot run."""
    deadline = monotonic() + seconds
    with Examiner(folder, edited=False, patience_s=min(max(seconds / 5, 2), 10)) as examiner:
        launch, baseline = examiner.launch, examiner.baseline
        if not baseline.is_own_device:
            raise Failure(f"its device, {launch.device}, cannot be found outside the program.")
        explanation = _explanation(examiner, seconds)
        deadline = max(deadline, monotonic() + LEAST_SEARCHING * seconds * bool(explanation))
        if not baseline.has_effect:  # Or a trial that does nothing would pass.
            examiner.open(examiner.main._replace(scrambling="outputs"))
        facts, checking_s = profile.facts(launch), examiner.opening_s * (3 + len(examiner.others))
        proposals = propose(examiner, facts.usage, asked)
        proposals = led_by(explanation, proposals) if explanation else proposals

        bench = Bench(examiner, deadline - min(checking_s, seconds / 5) - monotonic(), on_trial)
        if failure := bench.trial(launch.original).failure:
            raise Failure(failure)
        found = search(bench, facts, proposals)

        def is_resized(choice: Choice, other: Launch) -> bool:
            return profile.facts(other).line in (facts.line, *facts.lines_for(choice))

        checks = check(examiner, to_check(found), deadline, is_resized=is_resized)
    answer = Answer(Judge(launch, baseline, checks, profile), found)
    return Tuned(answer, list(bench.trials.values()), proposals.macros, explanation)


def search(bench: Bench, facts: Facts, proposals: Proposals) -> Findings:
    """Time that the edits leave goes back to the source as it is, whose trials are remembered."""
    if not proposals.edits or bench.replayer.baseline.is_erratic:
        found = Search(bench, facts).run()
        if proposals.refusal:
            found.notes.append(f"no edit of its source was tried: {proposals.refusal}.")
        return found
    first_s = AS_IT_IS * bench.seconds_left
    with bench.stage(AS_IT_IS):
        found = Search(bench, facts).run()
    EditSearch(bench, facts, found, proposals).run()
    if not (found.sizes_left or found.options_left) or bench.seconds_left < first_s:
        return found
    again = Search(bench, facts).run()
    return attrs.evolve(again, edited=found.edited, edits_left=found.edits_left, notes=found.notes)


def _explanation(examiner: Examiner, seconds: float) -> Explanation | None:
    running_s = RUNS_TO_EXPLAIN * examiner.baseline.duration_ns / 1e9
    if STARTS_TO_EXPLAIN * examiner.restart_s + running_s < seconds:
        with suppress(Failure):
            return explained(examiner)
    return None
