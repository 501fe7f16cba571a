"""The program waits after about every launch, and pays the latency of each wait."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import MANY, Case, lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.advisor.stalls import latency_ns, stalls
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import count

PRECEDENCE = Precedence.FASTER


def suggest(case: Case) -> Iterator[Suggestion]:
    frequent = [
        stall
        for line, own in stalls(case).items()
        if len(own) >= MANY / 2 and ("waits", line) not in case.cured
        for stall in own
    ]
    if len(frequent) < MANY:
        return
    waits = [stall.wait for stall in frequent]
    lines, cost_ns = lines_of(waits), sum(map(latency_ns, waits))
    launches = sum(stall.launches for stall in frequent)

    def waiting_once(replay: Replay) -> None:
        for stall in frequent:
            replay.remove_wait(stall.position)

    yield Suggestion(
        Finding("blocking launches", waits[0].account, cost_ns, len(waits), lines.first),
        f"The program waits {count(len(waits), 'time')} for {count(launches, 'launch')}"
        f"{words.at(*lines)}{words.inside(waits)}, and fetches nothing",
        "Wait once, when the result is needed",
        waiting_once,
        "predicted" if case.on_gpu else "at most",
        {("waits", line) for line in lines},
        Evidence("wait", source=lines.sole),
        lines,
    )
