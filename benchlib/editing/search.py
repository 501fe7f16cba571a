"""The search for the smallest set of edits that keeps the best gain.

Edits help each other, so it begins with all that keep the results. It finds the best order of axes
and local size for those, and then takes away each edit that it can do without.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from benchlib.editing.edit import Edit, patched
from benchlib.editing.proposals import Proposals
from benchlib.model.sums import grouped
from benchlib.model.units import count
from benchlib.tuning import sizes
from benchlib.tuning.bench import WORTH_AN_EDIT, Bench, Gain
from benchlib.tuning.differences import ROUNDING
from benchlib.tuning.launch import Choice, Size
from benchlib.tuning.patched import not_among, reshaping_of
from benchlib.tuning.profile import Facts
from benchlib.tuning.search import Findings
from benchlib.tuning.trials import LEAST_GAIN, Trial

SIZES_FOR_AN_ORDER = 24
MOST_LOSS = 1.04
"""What all the edits that are taken away may together have gained."""
MOST_WRONG = 2
"""After so many wrong values and no right one, a guess is given up."""


class Plan(NamedTuple):
    edits: tuple[Edit, ...]
    local_size: Size | None

    def adding(self, edit: Edit) -> Plan:
        """In place of any that it excludes. Its local size still has to be fitted."""
        kept = (each for each in self.edits if not each.slot & edit.slot)
        return self._replace(edits=(*kept, edit))

    def replacing(self, edit: Edit, *others: Edit) -> Plan:
        at = self.edits.index(edit)
        return self._replace(edits=(*self.edits[:at], *others, *self.edits[at + 1 :]))


class EditSearch:
    """It adds to what the search with the source as it is has found."""

    def __init__(self, bench: Bench, facts: Facts, found: Findings, proposals: Proposals) -> None:
        self._bench, self._facts, self._found, self._source = bench, facts, found, proposals.source
        self._edits = list(proposals.edits)
        equal = [g for g in found.options if not g.difference and facts.has_own_options]
        gains = [Gain(bench.original, 1), *filter(None, [found.sized]), *equal]
        self._rival = max(gains, key=lambda gain: gain.speedup).choice
        self._inexact: list[Edit] = []
        self._untried = {*self._edits}
        self._guesses, self._faults = dict[str, Edit](), dict[str, Trial]()
        """For each value of a macro, the edit that is right, and the first trial that was not."""

    def run(self) -> None:
        bench, found = self._bench, self._found
        everything = self._all_that_agree()
        may_round = any(edit.may_round for edit in everything.edits)
        with bench.stage(0.6 if may_round else 0.85 if self._inexact else 1):
            plan = self._best_within(everything)
        self._keep(plan, LEAST_GAIN)
        if any(edit.may_round for edit in plan.edits):  # Another launch may yet show a difference.
            exact = tuple(edit for edit in everything.edits if not edit.may_round)
            with bench.stage(0.7):
                self._keep(self._best_within(everything._replace(edits=exact)), LEAST_GAIN)
        self._add_inexact(plan)
        found.edits_left = len({edit.words for edit in self._untried})
        if not found.edited and (tried := len({e.words for e in {*self._edits} - self._untried})):
            found.notes.append(f"no clear gain came from {count(tried, 'edit')} of its source.")
        for words, trial in self._faults.items():
            if words not in self._guesses and any(
                e.is_asked for e in self._edits if e.words == words
            ):
                fault = trial.difference or (trial.failure or "").partition("\n")[0].rstrip(":")
                found.notes.append(f"with {words}, {fault}.")

    def _choice(self, plan: Plan) -> Choice:
        return patched(self._source, self._bench.original, plan.edits, plan.local_size)

    def _trial(self, plan: Plan, *, thorough: bool = False) -> Trial:
        self._untried -= {*plan.edits}
        return self._bench.trial(self._choice(plan), thorough=thorough)

    def _gain(self, plan: Plan, over: Plan) -> float:
        return self._bench.gain_over(self._choice(over), self._choice(plan))

    def _keep(self, plan: Plan, margin: float, rival: Plan | None = None) -> None:
        """It wins a tie with those before it. Other options alone are no edit of the source."""
        bench, found = self._bench, self._found
        if any(edit.splices or edit.slot for edit in plan.edits):
            against = self._choice(rival) if rival else self._rival
            if gain := bench.confirm(self._trial(plan, thorough=True), against, margin):
                others = bench.runners_up(gain.choice) if self._facts.has_other_sizes else ()
                found.edited[:0] = gain, *others

    # ---- The stages

    def _all_that_agree(self) -> Plan:
        """Of the edits that exclude no other, and the options that were found before."""
        old, new = self._bench.original.options, self._rival.options
        removed, added = tuple(not_among(old, new)), tuple(not_among(new, old))
        options = [Edit("", (), removed, added, may_round=bool(added))] * (old != new)
        plan = Plan(tuple(options), self._rival.local_size)
        edits = [edit for edit in self._edits if not edit.slot]
        if self._trial(everything := plan._replace(edits=(*options, *edits))).agrees:
            return everything
        self._untried.update(edits)
        for edit in edits:
            if not self._bench.has_time() and edit is not edits[0]:
                break
            trial = self._trial(larger := plan.adding(edit))
            if trial.difference and (edit.may_round or trial.difference.relative <= ROUNDING):
                self._inexact.append(edit)
            elif trial.agrees:
                plan = larger
        return plan

    def _best_within(self, plan: Plan) -> Plan:
        bench, exclusive = self._bench, (edit for edit in self._edits if edit.slot)
        slots = grouped(exclusive, lambda edit: edit.slot - {0, 1, 2})
        for done, edits in enumerate(slots.values()):
            with bench.stage(0.55 / (len(slots) - done)):
                is_order = edits[0].reshaping.order
                plan = self._best_order(plan, edits) if is_order else self._best_value(plan, edits)
        with bench.stage(0.45):
            plan = self._best_size(plan)
        with bench.stage(0.75):
            fewer = self._fewest(plan)
        with bench.stage(0.6):
            return self._best_size(fewer) if fewer != plan else fewer

    def _best_size(self, plan: Plan, most: float = inf) -> Plan:
        bench, base = self._bench, self._choice(plan)
        reshaping, trials = reshaping_of(base), [self._trial(plan)]
        is_fixed = self._found.needs_its_size or reshaping.local_size
        if is_fixed or not (plan.edits and trials[0].agrees and bench.has_time()):
            return plan
        untried = sizes.dividing(base, reshaping.whole(self._facts.common_size), bench.limits)
        swept = bench.sweep(base, [*untried, *filter(None, [plan.local_size])], most)
        if swept and bench.is_wrong(swept[0]):
            return plan
        winner = bench.fastest([*dict.fromkeys(trials + swept)])
        other = plan._replace(local_size=winner.choice.local_size) if winner else plan
        return other if other != plan and self._gain(other, plan) > 1 else plan

    def _best_order(self, plan: Plan, orders: Sequence[Edit]) -> Plan:
        """Each has its own best local size, which may well be like the best so far."""
        bench, start, rivals = self._bench, plan, list[Plan]()
        for done, edit in enumerate(orders):
            if done and not bench.has_time(races=2):
                break
            own = edit.reshaping.local(bench.original.local_size)
            common = edit.reshaping.whole(self._facts.common_size)
            seeds = start.local_size, edit.reshaping.local(start.local_size)
            fitting = [*(size for size in seeds if sizes.divides(size, common)), own]
            seeded = [Plan(start.adding(edit).edits, size) for size in fitting]
            with bench.stage(1 / (len(orders) - done + 1)):
                tried = (each for each in seeded if each is seeded[0] or bench.has_time())
                best = min(tried, key=lambda each: self._trial(each).duration_ns)
                rivals.append(self._best_size(best, SIZES_FOR_AN_ORDER))
        return self._winner(self._best_size(start, SIZES_FOR_AN_ORDER), rivals)

    def _best_value(self, plan: Plan, edits: Sequence[Edit]) -> Plan:
        """Each value takes the first guess that is right for it."""
        rivals, wrong, right = list[Plan](), Counter[str](), set[str]()
        for edit in edits:
            is_given_up = wrong[edit.guess] >= MOST_WRONG and edit.guess not in right
            if self._guesses.get(edit.words, edit) != edit or (is_given_up and not edit.is_asked):
                self._untried.discard(edit)
            elif edit.is_asked or self._bench.has_time(races=2) or not (wrong or right):
                trial = self._trial(other := plan.adding(edit))
                if trial.failure or (trial.difference and trial.difference.relative > ROUNDING):
                    self._bench.replayer.stop()  # It may have written beyond the guards.
                    wrong[edit.guess] += 1
                    self._faults.setdefault(edit.words, trial)
                    continue
                self._guesses[edit.words] = edit
                right.add(edit.guess)
                rivals += [other] * trial.agrees
                self._inexact += [edit] * (not trial.agrees)
        return self._winner(plan, rivals)

    def _winner(self, plan: Plan, rivals: list[Plan]) -> Plan:
        by_choice = {self._choice(each): each for each in rivals}
        fastest = self._bench.fastest([self._trial(each) for each in rivals])
        best = by_choice[fastest.choice] if fastest else plan
        return best if best != plan and self._gain(best, plan) >= LEAST_GAIN else plan

    def _fewest(self, plan: Plan) -> Plan:
        """The longest edits are the first to go, and then parts of those that stay."""
        best = plan

        def can_do_with(fewer: Plan) -> bool:
            nonlocal best
            gain = self._gain(fewer, best)
            best = fewer if gain > 1 else best
            return gain * MOST_LOSS >= 1

        def length(edit: Edit) -> tuple[bool, int]:
            return edit.may_round, sum(len(piece) for each in edit.splices for piece in each.new)

        for edit in sorted(
            (each for each in plan.edits if not each.slot), key=length, reverse=True
        ):
            plan = fewer if can_do_with(fewer := plan.replacing(edit)) else plan
        for edit in plan.edits:
            for part in edit.parts:
                if not (edit.without and edit.parts[1:] and self._bench.has_time(races=1)):
                    break
                if can_do_with(fewer := plan.replacing(edit, less := edit.without(part))):
                    plan, edit = fewer, less
        return plan

    def _add_inexact(self, exact: Plan) -> None:
        plan = exact
        for edit in dict.fromkeys(self._inexact):
            if plan is exact or self._bench.has_time(races=2):
                trial = self._trial(larger := plan.adding(edit), thorough=True)
                if trial.duration_ns < inf and self._gain(larger, plan) >= WORTH_AN_EDIT:
                    plan = larger
        if plan is not exact:
            self._keep(plan, WORTH_AN_EDIT, exact)
