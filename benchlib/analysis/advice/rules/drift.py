"""Late calls cost more than early ones did."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advice import words
from benchlib.analysis.advice.case import (
    Case,
)
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.analysis.trends import trends
from benchlib.model import paths
from benchlib.model.advice import Evidence
from benchlib.model.units import duration

PRECEDENCE = Precedence.FASTER


def suggest(case: Case) -> Iterator[Suggestion]:
    """An account is left out if one under it, or one of its commands, explains its drift."""
    growing = [trend for trend in trends(case.snapshot) if trend.factor > 1]
    for trend in growing:
        path, operation = trend.account.path, trend.operation
        inside = (t for t in growing if t is not trend and path in paths.lineage(t.account.path))
        if not operation and sum(each.excess_ns for each in inside) >= trend.excess_ns / 2:
            continue
        name, subject = operation.name if operation else path, operation or trend.account
        calls = sum(subject.series.counts)
        yield Suggestion(
            Finding("drift", name, trend.excess_ns, calls, subject.source, trend.factor),
            f"{name}{words.at(subject.source)} grows from {duration(trend.early_ns)} to "
            f"{duration(trend.late_ns)} a call",
            "Look for something that grows with each step",
            cures={("kernel", name) if operation else ("host", path)},
            evidence=Evidence("command", name) if operation else Evidence("block", account=path),
        )
