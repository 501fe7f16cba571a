"""Late calls cost more than early ones did."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import savings, topic
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.trends import Trend, trends
from benchlib.model import paths
from benchlib.model.account import Operation
from benchlib.model.units import duration

PRECEDENCE = Precedence.FASTER


def suggest(case: Case) -> Iterator[Suggestion]:
    """An account is left out if one under it, or one of its commands, explains its drift."""
    growing = [trend for trend in trends(case.snapshot) if _is_the_programs(case, trend)]
    for trend in growing:
        history = trend.history
        account = case.snapshot[history.account]
        op = next((op for op in account.operations if op.name == history.operation), None)
        if op is None:
            others = (t for t in growing if t is not trend)
            inside = (t for t in others if account.path in paths.lineage(t.history.account))
            if sum(each.excess_ns for each in inside) < trend.excess_ns / 2:
                yield _suggestion(topic.of_account(account), trend)
        elif history.of_steps:
            about = topic.Topic(account.path, op.count, lines_of([op]))
            yield _suggestion(about, trend, f"The time from one {op.name}{about.at} to the next")
        elif not _changes_variant(op):
            yield _suggestion(topic.of_operation(op, sum(op.series.counts)), trend)


def _is_the_programs(case: Case, trend: Trend) -> bool:
    """Unless the machine was so busy that waiting for a core may be half of the rise."""
    on_gpu = case.on_gpu and trend.history.operation and not trend.history.of_steps
    return bool(on_gpu) or 2 * case.snapshot.processes[0].queued_ns <= trend.excess_ns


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
