"""A costly kernel is built for debugging."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion

PRECEDENCE = Precedence.ROOT_CAUSE
_FOR_DEBUGGING = ("-cl-opt-disable", "-g")


def suggest(case: Case) -> Iterator[Suggestion]:
    for op in case.operations:
        flags = {
            v: [w for w in (v.options or "").split() if w in _FOR_DEBUGGING] for v in op.variants
        }
        if variants := [variant for variant in op.variants if flags[variant]]:
            programs = {variant.program for variant in variants}
            launches = [c for c in case.by_name.get(op.name, ()) if c.program in programs]
            about = topic.of_operation(op, sum(variant.count for variant in variants), launches)
            yield Suggestion(
                about,
                f"{op.name}{about.at} is built with {words.listed(flags[variants[0]])}",
                f"If {safety.LAST_BITS}, remove that",
                savings.faster(launches, sum(variant.device_ns for variant in variants)),
            )
