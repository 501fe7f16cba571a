"""Launches are so short that enqueueing one takes longer than running it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from statistics import median_low

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import MANY, Case, host_costs, lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.critical_path.replay import Replay, call_ns
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import count, duration

PRECEDENCE = Precedence.TOO_MANY
TINY_NS = 50_000


def suggest(case: Case) -> Iterator[Suggestion]:
    for op in case.operations:
        launches = case.by_name.get(op.name, []) if op.kind == "kernel" else []
        if len(launches) < MANY:
            continue
        calls_ns = len(launches) * median_low(map(call_ns, launches))
        running_ns = sum(launch.duration_ns for launch in launches)
        if running_ns > min(2 * calls_ns, TINY_NS * len(launches)):
            continue
        lines = lines_of(launches)
        yield Suggestion(
            Finding("tiny launches", op.name, calls_ns, len(launches), op.source),
            f"{count(len(launches), 'launch')} of {op.name}{words.at(*lines)}"
            f"{words.inside(launches)} run for only {duration(running_ns / len(launches))} each",
            "Do more work in each launch",
            partial(Replay.remove, commands=launches[:-1]),
            cures={("kernel", op.name), *host_costs(launches)},
            evidence=Evidence("command", op.name),
            sources=lines,
        )
