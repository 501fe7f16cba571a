"""Asks every rule, replays the run with each change, and keeps the few that gain the most."""

from __future__ import annotations

import warnings
from bisect import insort
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import ModuleType

import attrs

from benchlib.analysis.advisor import family, host_work, safety, startup
from benchlib.analysis.advisor.case import Case, material_ns
from benchlib.analysis.advisor.rule import RULES, Precedence, Suggestion, load
from benchlib.analysis.advisor.savings import Saving
from benchlib.analysis.critical_path import bounds
from benchlib.analysis.critical_path.bounds import Verdict
from benchlib.analysis.critical_path.graph import Graph
from benchlib.analysis.latest import cache_latest
from benchlib.model.advice import Advice, Finding
from benchlib.model.errors import BenchlibError, BenchlibWarning
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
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
    host: Sequence[host_work.HostWork] = ()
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
    found = Assessment()
    if snapshot.processes[1:]:
        found.faults = tuple(sorted({s for p in snapshot.processes for s in p.advice_faults}))
    with no_collection(), found.attempt("its analysis"):
        case = Case(snapshot)
        found.run = case.graph
        if case.graph or snapshot.coverage.timed:
            with found.attempt("its verdict"), suppress(BenchlibError):
                found.verdict = bounds.verdict(snapshot)
        found.ranked = tuple(_ranked(case, found))
        with found.attempt("the host's costly lines"):
            found.host = host_work.costliest(case)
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
    loaded: dict[str, ModuleType] = {}
    for name in _RULES_OF_SEVERAL_PROCESSES if several else RULES:
        kind = name.replace("_", " ")
        with assessment.attempt(f"advice on {kind}"):
            loaded[kind] = load(name)
    changes: list[Advice] = []
    for kind in sorted(loaded, key=lambda kind: loaded[kind].PRECEDENCE):
        with assessment.attempt(f"advice on {kind}"):
            _apply(case, kind, loaded[kind], changes)
    return family.advice(case.snapshot, changes) if several else changes


def _apply(case: Case, kind: str, rule: ModuleType, changes: list[Advice]) -> None:
    """Add the rule's advice to these changes, which have the best first."""
    is_mistake = rule.PRECEDENCE < Precedence.TOO_MANY
    for suggestion in sorted(rule.suggest(case), key=lambda each: -each.saving.cost_ns):
        about, saving = suggestion.topic, suggestion.saving
        is_full = not is_mistake and len(changes) >= MAX_CHANGES
        is_outdone = is_full and saving.cost_ns < 2 * _worth(changes[MAX_CHANGES - 1])
        if is_outdone or not case.matters(saving) or not case.cured.isdisjoint(about.costs):
            continue
        change = _priced(case, kind, suggestion, is_mistake)
        if change and safety.fits(case, suggestion.change):
            safety.note(case, suggestion.change)
            on_host = (*about.lines, *about.accounts) if saving.on_host else ()
            case.cured.update(about.costs, saving.cures, (("host", each) for each in on_host))
            insort(changes, change, key=lambda each: -_worth(each))


def _priced(case: Case, kind: str, suggestion: Suggestion, is_mistake: bool) -> Advice | None:
    """The suggestion with its gain, or None if that is too small."""
    about, saving, elapsed_ns = suggestion.topic, suggestion.saving, case.snapshot.elapsed_ns
    gain_ns, doubt_ns, floor_ns = saving.cost_ns, 0, case.floor_ns
    before_ns = half_gain_ns = None
    if saving.gain_ns is not None:
        gain_ns, before_ns, floor_ns = saving.gain_ns, elapsed_ns, material_ns(elapsed_ns)
    elif _is_before_the_cut(case, saving):
        floor_ns = material_ns(elapsed_ns)
        if about.evidence.spans == "command":  # The program gains only what it waited for.
            blames = (b for b in case.snapshot.blames if about.evidence.name in (None, b.name))
            gain_ns = min(gain_ns, sum(blame.wait_ns for blame in blames))
    elif saving.edit and case.graph:
        replay = case.unobserved.edited(saving.edit)
        gain_ns, doubt_ns, before_ns = replay.gain_ns(), replay.unexplained_ns, case.covered_ns
        if not is_mistake and gain_ns >= floor_ns:
            half_gain_ns = replay.half_gain_ns(gain_ns)
    is_predicted = suggestion.predicted and before_ns and doubt_ns <= TOLERANCE * gain_ns
    gain_ns = min(saving.limited(gain_ns), before_ns or elapsed_ns or gain_ns)
    # Where some commands went unseen, unexplained waiting may have been for those, and stay.
    if gain_ns - (doubt_ns if doubt_ns and not _saw_all(case.snapshot) else 0) < floor_ns:
        return None
    sources = tuple(dict.fromkeys(Source(at.file, at.line) for at in about.lines))
    first = sources[0] if sources else None
    finding = Finding(kind, about.subject, saving.cost_ns, about.count, first, saving.factor)
    return Advice(
        kind,
        sources,
        gain_ns,
        "predicted" if is_predicted else "at most",
        suggestion.cause,
        suggestion.change.text,
        about.evidence,
        before_ns,
        partial=before_ns is not None and before_ns < 0.99 * (elapsed_ns or 0),
        half_gain_ns=half_gain_ns,
        finding=finding if is_mistake else None,
    )


def _is_before_the_cut(case: Case, saving: Saving) -> bool:
    """Whether a replay of the kept part would miss most of the cost's share of the whole run."""
    return case.is_cut and 2 * saving.kept_share * (case.snapshot.elapsed_ns or 0) < case.covered_ns


def _saw_all(snapshot: Snapshot) -> bool:
    layered = all(process.sources == ("layer",) for process in snapshot.processes)
    return layered and not snapshot.coverage.missing


def _worth(change: Advice) -> int:
    return change.gain_ns if change.half_gain_ns is None else change.half_gain_ns
