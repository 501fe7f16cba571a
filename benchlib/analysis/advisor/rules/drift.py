"""Late calls cost more than early ones did."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, Cost
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.trends import Trend, steps, trend_of, trends
from benchlib.model import paths
from benchlib.model.account import Account, Operation
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import duration

PRECEDENCE = Precedence.FASTER
CHANGE = "Look for something that grows with each step"


def suggest(case: Case) -> Iterator[Suggestion]:
    """An account is left out if one under it, or one of its commands, explains its drift."""
    growing = [trend for trend in trends(case.snapshot) if trend.factor > 1]
    for trend in growing:
        path, op = trend.account.path, trend.operation
        inside = (t for t in growing if t is not trend and path in paths.lineage(t.account.path))
        if op is None and sum(each.excess_ns for each in inside) < trend.excess_ns / 2:
            evidence = Evidence("block", account=path)
            yield _suggestion(trend, trend.account, path, ("host", path), evidence)
        elif op and not _changes_variant(op):
            yield _suggestion(trend, op, op.name, ("kernel", op.name), Evidence("command", op.name))

    if not growing and (loop := steps(case.snapshot)):
        beat, series = loop
        if (rise := trend_of(case.snapshot[paths.ROOT], None, series)) and rise.factor > 1:
            yield Suggestion(
                Finding("drift", paths.ROOT, rise.excess_ns, beat.count, beat.source, rise.factor),
                f"The time from one {beat.name}{words.at(beat.source)} to the next {_grows(rise)}",
                CHANGE,
            )


def _changes_variant(op: Operation) -> bool:
    """A kernel that is given other sizes or options later on is meant to take longer."""
    return len(op.variants) > 1 and max(v.count for v in op.variants) < 0.9 * op.count


def _suggestion(
    trend: Trend, subject: Account | Operation, name: str, cost: Cost, evidence: Evidence
) -> Suggestion:
    calls = sum(subject.series.counts)
    return Suggestion(
        Finding("drift", name, trend.excess_ns, calls, subject.source, trend.factor),
        f"A call of {name or 'the program'}{words.at(subject.source)} {_grows(trend)}",
        CHANGE,
        cures={cost},
        evidence=evidence,
    )


def _grows(trend: Trend) -> str:
    return f"grows from {duration(trend.early_ns)} to {duration(trend.late_ns)} over the run"
