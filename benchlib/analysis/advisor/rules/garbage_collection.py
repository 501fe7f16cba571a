"""Python's garbage collector takes a large part of the run."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import duration

PRECEDENCE = Precedence.FEWER


def suggest(case: Case) -> Iterator[Suggestion]:
    # Collections while the lasting objects are being made come too early for gc.freeze().
    since_ns = (case.launches[0].called_ns or 0) if case.launches else 0
    collecting = {
        where: line
        for where, line in case.lines.items()
        if line.gc_ns and not (line.moments and all(at < since_ns for _, at in line.moments))
    }
    cost_ns = sum(line.gc_ns for line in collecting.values())
    ranked = sorted(collecting, key=lambda where: -collecting[where].gc_ns)
    lines = [where for where in ranked if collecting[where].gc_ns >= cost_ns / 10] or ranked[:1]
    if lines:
        yield Suggestion(
            Finding("garbage collection", "", cost_ns, 0, lines[0]),
            f"The garbage collector takes {duration(cost_ns)}, set off{words.at(*lines)}",
            "Call gc.freeze() once the lasting objects are made, or make fewer small ones",
            lambda replay: replay.remove_anywhere(cost_ns),
            evidence=Evidence(source=lines[0]),
            sources=lines,
        )
