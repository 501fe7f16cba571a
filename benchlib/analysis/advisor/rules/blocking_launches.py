"""The program waits after about every launch, and pays the latency of each wait."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import savings, topic
from benchlib.analysis.advisor.case import MANY, Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion

PRECEDENCE = Precedence.FASTER


def suggest(case: Case) -> Iterator[Suggestion]:
    lines = (own for line, own in case.stalls.items() if ("wait", line) not in case.cured)
    frequent = [stall for own in lines if len(own) >= MANY / 2 for stall in own]
    if len(waits := [stall.wait for stall in frequent]) >= MANY:
        about, launches = topic.of_calls(waits), sum(stall.launches for stall in frequent)
        yield Suggestion(
            about,
            f"The program waits {len(waits):,} times for {launches:,} launches{about.at}, and "
            "fetches nothing",
            "Wait once, when the result is needed",
            savings.Saving(sum(map(savings.own_ns, waits)), lambda r: r.remove_waits(waits)),
            predicted=case.on_gpu,
        )
