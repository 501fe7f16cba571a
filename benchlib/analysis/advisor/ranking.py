"""Asks every rule, replays the run with each change, and keeps the few that gain the most."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import attrs

from benchlib.analysis.advisor import family, startup
from benchlib.analysis.advisor.case import MATERIAL_NS, MATERIAL_SHARE, Case
from benchlib.analysis.advisor.rule import RULES, Precedence, Rule, Suggestion, load
from benchlib.analysis.critical_path import bounds
from benchlib.analysis.critical_path.bounds import Verdict
from benchlib.analysis.critical_path.graph import Graph
from benchlib.analysis.critical_path.replay import Replay
from benchlib.analysis.latest import cache_latest
from benchlib.model.advice import Advice, Finding
from benchlib.model.errors import BenchlibError, BenchlibWarning
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import whole_line
from benchlib.runtime.background import no_collection
from benchlib.runtime.faults import raise_unless_ours

MAX_CHANGES = 3
TOLERANCE = 0.2
"""A gain is no prediction if more of it than this may or may not come."""

_RULES_OF_SEVERAL_PROCESSES = ["late_rank"]
"""Each process has applied the others to its own timeline."""


@attrs.define
class Assessment:
    """The analysis with which a report ends."""

    verdict: Verdict | None = None
    ranked: tuple[Advice, ...] = ()
    """The best first."""
    startup: str | None = None
    run: Graph | None = None
    faults: tuple[str, ...] = ()
    """A sentence for each part that an error inside benchlib has cost."""

    @property
    def changes(self) -> tuple[Advice, ...]:
        return self.ranked[:MAX_CHANGES]

    @contextmanager
    def attempt(self, part: str) -> Iterator[None]:
        """An error in this block costs only this part of the report."""
        try:
            yield
        except Exception as error:
            raise_unless_ours(error)
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            self.faults += (f"This report lacks {part}, after an error in benchlib ({cause}).",)


@cache_latest
def assess(snapshot: Snapshot) -> Assessment:
    case, found = Case(snapshot), Assessment()
    if snapshot.processes[1:]:
        found.faults = tuple(sorted({s for p in snapshot.processes for s in p.advice_faults}))
    with no_collection(), found.attempt("its analysis"):
        found.run = case.graph
        if case.graph or snapshot.coverage.timed:
            with found.attempt("its verdict"), suppress(BenchlibError):
                found.verdict = bounds.verdict(snapshot)
        found.ranked = tuple(_ranked(case, found))
        with found.attempt("the start-up time"):
            found.startup = startup.sentence(case)
    return found


def advice(snapshot: Snapshot) -> list[Advice]:
    """The changes that the report advises, the best first."""
    return list(_all_advice(snapshot)[:MAX_CHANGES])


def findings(snapshot: Snapshot) -> list[Finding]:
    """The mistakes behind the advice, the most costly first, even past the report's three."""
    found = (change.finding for change in _all_advice(snapshot) if change.finding)
    return sorted(found, key=lambda finding: -finding.cost_ns)


def _all_advice(snapshot: Snapshot) -> tuple[Advice, ...]:
    found = assess(snapshot)
    for fault in found.faults:
        warnings.warn(fault, BenchlibWarning, stacklevel=3)
    return found.ranked


def _ranked(case: Case, assessment: Assessment) -> list[Advice]:
    if not case.snapshot.billed_ns:
        return []
    several = len(case.snapshot.processes) > 1
    loaded: dict[str, Rule] = {}
    for name in _RULES_OF_SEVERAL_PROCESSES if several else RULES:
        part = f"advice on {name.replace('_', ' ')}"
        with assessment.attempt(part):
            loaded[part] = load(name)
    ranking = _Ranking(case)
    for part in sorted(loaded, key=lambda part: loaded[part].PRECEDENCE):
        with assessment.attempt(part):
            ranking.apply(loaded[part])
    return family.advice(case.snapshot, ranking.changes) if several else ranking.changes


class _Ranking:
    def __init__(self, case: Case) -> None:
        self._case = case
        self.changes: list[Advice] = []
        """The best first."""

    @cached_property
    def _unchanged(self) -> Replay | None:
        """The run as it would have been unobserved, so that a gain holds there."""
        return Replay(self._case.snapshot, Replay.remove_own_cost) if self._case.graph else None

    def apply(self, rule: Rule) -> None:
        case, is_mistake = self._case, rule.PRECEDENCE < Precedence.TOO_MANY
        for suggestion in sorted(rule.suggest(case), key=lambda each: -each.finding.cost_ns):
            # Taking a cost away can let host and device overlap, and so gain more than that cost.
            least_ns = case.floor_ns / 2
            if not is_mistake and len(self.changes) >= MAX_CHANGES:
                least_ns = 2 * _worth(self.changes[MAX_CHANGES - 1])
            if suggestion.finding.cost_ns < least_ns or not case.cured.isdisjoint(suggestion.cures):
                continue
            if change := self._priced(suggestion, is_mistake):
                case.cured.update(suggestion.cures)
                self.changes = sorted([*self.changes, change], key=_worth, reverse=True)

    def _priced(self, suggestion: Suggestion, is_mistake: bool) -> Advice | None:
        """The suggestion with its gain, or None if that is too small."""
        case, snapshot = self._case, self._case.snapshot
        finding, basis, floor_ns = suggestion.finding, suggestion.basis, case.floor_ns
        before_ns = half_gain_ns = None
        if suggestion.gain_ns is not None:
            gain_ns, doubt_ns, before_ns = suggestion.gain_ns, 0, snapshot.elapsed_ns
            floor_ns = max(MATERIAL_NS, MATERIAL_SHARE * (before_ns or 0))
        elif suggestion.edit and (unchanged := self._unchanged):
            replay = unchanged.edited(suggestion.edit)
            gain_ns, doubt_ns, before_ns = replay.gain_ns(), replay.unexplained_ns, case.covered_ns
            if not is_mistake and gain_ns >= floor_ns:
                half_gain_ns = replay.half_gain_ns(gain_ns)
            if doubt_ns > TOLERANCE * gain_ns:
                basis = "at most"
        else:
            gain_ns, doubt_ns, basis = finding.cost_ns, 0, "at most"
        gain_ns = min(gain_ns, before_ns or snapshot.elapsed_ns or gain_ns)
        # Where some commands went unseen, unexplained waiting may have been for those, and stay.
        if gain_ns - (0 if case.saw_all else doubt_ns) < floor_ns:
            return None
        sources = filter(None, map(whole_line, (*suggestion.sources, finding.source)))
        return Advice(
            finding.kind,
            tuple(dict.fromkeys(sources)),
            gain_ns,
            basis,
            suggestion.cause,
            suggestion.change,
            suggestion.evidence,
            before_ns,
            partial=before_ns is not None and before_ns < 0.99 * (snapshot.elapsed_ns or 0),
            half_gain_ns=half_gain_ns,
            finding=finding if is_mistake else None,
        )


def _worth(change: Advice) -> int:
    return change.gain_ns if change.half_gain_ns is None else change.half_gain_ns
