"""The program waits after about every launch, and pays the latency of each wait."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advice import words
from benchlib.analysis.advice.case import MANY, Case, lines_of
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.analysis.advice.stalls import stalls
from benchlib.analysis.advice.trial import Trial
from benchlib.model.advice import Evidence
from benchlib.model.units import count

PRECEDENCE = Precedence.FASTER
CHANGE = "Wait once, when the result is needed"


def suggest(case: Case) -> Iterator[Suggestion]:
    if not case.timeline.waits:
        yield from _of_totals(case)
    frequent = [
        stall
        for line, own in stalls(case).items()
        if len(own) >= MANY / 2 and ("waits", line) not in case.cured
        for stall in own
    ]
    if len(frequent) < MANY:
        return
    waits = [stall.wait for stall in frequent]
    lines, cost_ns = lines_of(waits), sum(stall.latency_ns for stall in frequent)
    launches = sum(stall.launches for stall in frequent)

    def waiting_once(trial: Trial) -> None:
        for stall in frequent:
            trial.remove_wait(stall.position)

    yield Suggestion(
        Finding("blocking launches", waits[0].account, cost_ns, len(waits), lines.first),
        f"The program waits {count(len(waits), 'time')} for {count(launches, 'launch')}"
        f"{words.at(*lines)}{words.inside(waits)}, and fetches nothing",
        CHANGE,
        waiting_once,
        "predicted" if case.on_gpu else "at most",
        {("waits", line) for line in lines},
        Evidence("wait", source=lines.sole),
        lines,
    )


def _of_totals(case: Case) -> Iterator[Suggestion]:
    snapshot = case.snapshot
    launches = sum(op.count for op in case.operations if op.kind == "kernel")
    if snapshot.coverage.missing or launches < MANY or not snapshot.line_blames:
        return
    most = max(snapshot.line_blames, key=lambda blame: blame.waits)
    account = snapshot[most.account]
    if account.waits >= 0.8 * launches and most.waits >= account.waits / 4:
        blamed_ns = sum(b.wait_ns for b in snapshot.line_blames if b.account == account.path)
        latency_ns = max((account.wait_ns or 0) - blamed_ns - account.unexplained_ns, 0)
        yield Suggestion(
            Finding("blocking launches", account.path, latency_ns, account.waits, most.source),
            f"The program waits after every launch, {count(most.waits, 'time')}"
            f"{words.at(most.source)}",
            CHANGE,
            evidence=Evidence("wait", account=account.path, source=most.source),
        )
