"""Launches are so short that enqueueing one takes longer than running it."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median_low

from benchlib.analysis.advisor import savings, topic
from benchlib.analysis.advisor.case import MANY, Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.units import duration

PRECEDENCE = Precedence.TOO_MANY
TINY_NS = 50_000


def suggest(case: Case) -> Iterator[Suggestion]:
    for name, launches in case.by_name.items():
        if launches[0].kind != "kernel" or len(launches) < MANY:
            continue
        call_ns = median_low(map(savings.call_ns, launches))
        each_ns = sum(launch.duration_ns for launch in launches) / len(launches)
        if each_ns > min(2 * call_ns, TINY_NS):
            continue
        about = topic.of_calls(launches, name)
        if case.cured.isdisjoint(("host", line) for line in about.lines):
            cause = f"{about.count:,} launches of {name}{about.at} run for only "
            cause += f"{duration(each_ns)} each"
            saving = savings.without(case, launches[:-1], call_ns * len(launches))
            yield Suggestion(about, cause, "Do more work in each launch", saving)
