"""A wait that fetches nothing is followed by host work, while the device idles."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.advisor.stalls import Stall, latency_ns, stalls
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import duration

PRECEDENCE = Precedence.FEWER


def suggest(case: Case) -> Iterator[Suggestion]:
    for line, own in stalls(case).items():
        ran_ns = [sum(blame.wait_ns for blame in stall.wait.blames) for stall in own]
        overlap_ns = sum(min(s.work_ns, ns) for s, ns in zip(own, ran_ns, strict=True))
        if overlap_ns <= sum(latency_ns(stall.wait) for stall in own):
            continue  # It is rather the waiting itself that costs.
        waits = [stall.wait for stall in own]
        work = duration(sum(stall.work_ns for stall in own) / len(own))
        call = "finish()" if waits[0].call == "finish" else "The wait"
        # A CPU device would compete with that work for its cores, and so might other threads.
        alone = case.on_gpu and case.has_one_thread
        yield Suggestion(
            Finding("early waits", waits[0].account, overlap_ns, len(own), line),
            f"{call}{words.at(line)}{words.inside(waits)} fetches nothing, and the device then "
            f"idles through {work} of host work" + (f", {len(own):,} times" if own[1:] else ""),
            "Call queue.flush() there, and wait after that work",
            partial(_postponed, own),
            "predicted" if alone else "at most",
            {("waits", line)},
            Evidence("wait", source=line),
        )


def _postponed(own: list[Stall], replay: Replay) -> None:
    for stall in own:
        replay.postpone_wait(stall.position, stall.work_ns)
