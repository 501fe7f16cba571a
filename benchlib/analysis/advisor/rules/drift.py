"""Late calls cost more than early ones did."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import savings, topic
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.trends import Trend, steps, trend_of, trends
from benchlib.model import paths
from benchlib.model.account import Operation
from benchlib.model.units import duration

PRECEDENCE = Precedence.FASTER


def suggest(case: Case) -> Iterator[Suggestion]:
    """An account is left out if one under it, or one of its commands, explains its drift."""
    growing = [trend for trend in trends(case.snapshot) if _grows(case, trend)]
    for trend in growing:
        path, op = trend.account.path, trend.operation
        inside = (t for t in growing if t is not trend and path in paths.lineage(t.account.path))
        if op is None and sum(each.excess_ns for each in inside) < trend.excess_ns / 2:
            yield _suggestion(topic.of_account(trend.account), trend)
        elif op and not _changes_variant(op):
            yield _suggestion(topic.of_operation(op, sum(op.series.counts)), trend)

    if not growing and (loop := steps(case.snapshot)):
        beat, series = loop
        if (rise := trend_of(case.snapshot[paths.ROOT], None, series)) and _grows(case, rise):
            about = topic.Topic(paths.ROOT, beat.count, lines_of([beat]))
            yield _suggestion(about, rise, f"The time from one {beat.name}{about.at} to the next")


def _grows(case: Case, trend: Trend) -> bool:
    """Unless the machine was so busy that waiting for a core may be half of the rise."""
    queued_ns = 0 if trend.operation and case.on_gpu else case.snapshot.processes[0].queued_ns
    return trend.factor > 1 and 2 * queued_ns <= trend.excess_ns


def _changes_variant(op: Operation) -> bool:
    """A kernel that is given other sizes or options later on is meant to take longer."""
    return len(op.variants) > 1 and max(v.count for v in op.variants) < 0.9 * op.count


def _suggestion(about: topic.Topic, trend: Trend, what: str = "") -> Suggestion:
    what = what or f"A call of {about.subject or 'the program'}{about.at}"
    cause = (
        f"{what} grows from {duration(trend.early_ns)} to {duration(trend.late_ns)} over the run"
    )
    saving = savings.Saving(trend.excess_ns, factor=trend.factor)
    return Suggestion(about, cause, "Look for something that grows with each step", saving)
