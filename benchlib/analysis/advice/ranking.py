"""Asks every rule, replays the run with each change, and keeps the few that gain the most."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import cast

import attrs

from benchlib.analysis.advice import family, rules, startup
from benchlib.analysis.advice.case import MATERIAL_NS, MATERIAL_SHARE, Case
from benchlib.analysis.advice.rule import Finding, Precedence, Rule, Suggestion
from benchlib.analysis.advice.trial import Trial
from benchlib.analysis.critical_path import bounds
from benchlib.analysis.critical_path.bounds import Verdict
from benchlib.analysis.critical_path.graph import Graph
from benchlib.analysis.latest import remembering_the_latest
from benchlib.model.advice import Advice
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import whole_line
from benchlib.runtime.background import no_collection

MAX_CHANGES = 3
TOLERANCE = 0.2
"""A gain is no prediction if more of it than this may or may not come."""


@attrs.frozen
class Assessment:
    """How a report ends."""

    verdict: Verdict | None = None
    changes: tuple[Advice, ...] = ()
    startup: str | None = None
    run: Graph | None = None


@remembering_the_latest
def assess(snapshot: Snapshot) -> Assessment:
    case, verdict = Case(snapshot), None
    if case.graph or snapshot.coverage.timed:
        with suppress(BenchlibError):
            verdict = bounds.verdict(snapshot)
    with no_collection():
        return Assessment(verdict, _ranked(case), startup.sentence(case), case.graph)


def advice(snapshot: Snapshot) -> list[Advice]:
    """The changes that the report advises, the best first."""
    return list(assess(snapshot).changes)


def findings(snapshot: Snapshot) -> list[Finding]:
    """What is material in this run, the most costly first."""
    case, usual_ns = Case(snapshot), max(MATERIAL_NS, MATERIAL_SHARE * (snapshot.billed_ns or 0))
    found = (
        suggestion.finding
        for precedence, suggestion in suggestions(case, before=Precedence.TOO_MANY)
        if suggestion.finding.cost_ns >= (suggestion.least_ns or usual_ns)
    )
    return sorted(found, key=lambda finding: -finding.cost_ns)


@cache
def _rules() -> list[Rule]:
    names = sorted(module.name for module in pkgutil.iter_modules(rules.__path__))
    found = (cast(Rule, import_module(f"{rules.__name__}.{name}")) for name in names)
    return sorted(found, key=lambda rule: rule.PRECEDENCE)


def suggestions(case: Case, before: int = 1 << 30) -> Iterator[tuple[Precedence, Suggestion]]:
    for rule in _rules() if case.snapshot.billed_ns else ():
        if before > rule.PRECEDENCE:
            for suggestion in sorted(rule.suggest(case), key=lambda s: -s.finding.cost_ns):
                yield rule.PRECEDENCE, suggestion


def _ranked(case: Case) -> tuple[Advice, ...]:
    unchanged = cache(lambda: Trial(case, case.graph) if case.graph else None)
    found: list[Advice] = []
    for precedence, suggestion in suggestions(case):
        merely_dear = precedence >= Precedence.TOO_MANY
        # Taking a cost away can let host and device overlap, and so gain more than that cost.
        least_ns = case.floor_ns / 2
        if merely_dear and len(found) >= MAX_CHANGES:
            least_ns = 2 * _worth(found[MAX_CHANGES - 1])
        is_new = suggestion.change and case.cured.isdisjoint(suggestion.cures)
        if is_new and suggestion.finding.cost_ns >= least_ns:
            if (change := _tried(case, suggestion, unchanged(), merely_dear)) is None:
                continue
            case.cured.update(suggestion.cures)
            found = sorted([*found, change], key=_worth, reverse=True)
    if len(case.snapshot.processes) > 1:
        return family.advice(case.snapshot, tuple(found))[:MAX_CHANGES]
    return tuple(found[:MAX_CHANGES])


def _worth(change: Advice) -> int:
    return change.gain_ns if change.half_gain_ns is None else change.half_gain_ns


def _tried(
    case: Case, suggestion: Suggestion, unchanged: Trial | None, merely_dear: bool
) -> Advice | None:
    """None unless it would gain enough. No gain passes the time that it comes off."""
    finding, basis, snapshot = suggestion.finding, suggestion.basis, case.snapshot
    before_ns = half_gain_ns = None
    floor_ns = case.floor_ns
    if suggestion.gain_ns is not None:
        gain_ns, doubt_ns, before_ns = suggestion.gain_ns, 0, snapshot.elapsed_ns
        floor_ns = max(MATERIAL_NS, MATERIAL_SHARE * (before_ns or 0))
    elif unchanged and suggestion.edit:
        trial = unchanged.edited(suggestion.edit)
        gain_ns, doubt_ns, before_ns = trial.gain_ns(), trial.unexplained_ns, case.covered_ns
        if merely_dear and gain_ns >= floor_ns:
            half_gain_ns = trial.halfway(unchanged).gain_ns()
        if doubt_ns > TOLERANCE * gain_ns:
            basis = "at most"
    else:
        gain_ns, doubt_ns, basis = finding.cost_ns, 0, "at most"
    all_time_ns = before_ns or (snapshot.elapsed_ns or 0) * len(snapshot.processes)
    gain_ns = min(gain_ns, all_time_ns or gain_ns)
    # Where some commands went unseen, unexplained waiting may have been for those, and would stay.
    if gain_ns - (0 if case.saw_all else doubt_ns) < floor_ns:
        return None
    sources = filter(None, map(whole_line, (*suggestion.sources, finding.source)))
    return Advice(
        finding.kind,
        tuple(dict.fromkeys(sources)),
        gain_ns,
        basis,
        suggestion.cause,
        suggestion.change or "",
        suggestion.evidence,
        before_ns,
        partial=before_ns is not None and before_ns < 0.99 * (snapshot.elapsed_ns or 0),
        half_gain_ns=half_gain_ns,
    )
