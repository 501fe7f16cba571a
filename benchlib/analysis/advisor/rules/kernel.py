"""A costly kernel, which no other rule explains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import attrs

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.account import Operation
from benchlib.model.source import Source
from benchlib.model.units import count, duration

PRECEDENCE = Precedence.UNEXPLAINED
SMALLEST_SHARE = 0.01


def suggest(case: Case) -> Iterator[Suggestion]:
    for op in case.operations if case.graph else ():
        is_open = op.kind == "kernel" and ("kernel", op.name) not in case.cured
        if is_open and case.covered(op.device_ns) >= case.floor_ns:
            launches = case.by_name.get(op.name, [])
            about = topic.of_operation(op, op.count, launches)
            by_time = sorted(op.sources, key=lambda source: -op.sources_ns.get(source, 0))
            named = [source for source in by_time if _is_part(op, source)] or by_time
            at = words.at(*named)
            at = at if at == words.at(*by_time) else f" (mostly{at})"
            callers = [caller for (_, caller), _ in Counter(op.callers_ns).most_common()]
            called = f", called from {words.places(callers)}," if callers else ""
            yield Suggestion(
                attrs.evolve(about, lines=[*named, *callers]),
                f"{op.name}{at}{about.inside}{called} takes "
                f"{duration(op.device_ns)} in {count(op.coverage.timed, 'launch')}",
                f"See why with `{words.command('explain', op.name, case.snapshot)}`",
                savings.faster(launches, op.device_ns),
            )


def _is_part(op: Operation, source: Source) -> bool:
    """A line whose launches take next to none of the time is not worth naming."""
    return op.sources_ns.get(source, 0) >= SMALLEST_SHARE * op.device_ns
