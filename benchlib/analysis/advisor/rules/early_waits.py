"""A wait that fetches nothing is followed by host work, while the device idles."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchlib.analysis.advisor import cores, safety, savings, topic
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import are_on_several_threads
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.advisor.stalls import Stall
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.timeline import Wait
from benchlib.model.units import duration

PRECEDENCE = Precedence.FEWER
LEAST_OVERLAP = 1
"""As a multiple of what the waiting itself costs."""


def suggest(case: Case) -> Iterator[Suggestion]:
    for line, own in case.stalls.items():
        waits = [stall.wait for stall in own]
        overlap_ns = sum(stall.overlap_ns for stall in own)
        if overlap_ns <= LEAST_OVERLAP * sum(map(savings.own_ns, waits)):
            continue  # It is rather the waiting itself that costs.
        if not (case.matters(overlap_ns) and (change := _change(case, case.waits_at([line])))):
            continue
        about, work = topic.of_calls(waits), duration(sum(s.work_ns for s in own) / len(own))
        limited = partial(cores.gain_on_free_cores, case, own, False)
        yield Suggestion(
            about,
            f"{'finish()' if waits[0].call == 'finish' else 'The wait'}{about.at} fetches nothing, "
            f"and the device then idles through {work} of host work"
            + (f", {len(own):,} times" if own[1:] else ""),
            change,
            savings.Saving(overlap_ns, partial(_postpone, own), limited=limited),
            # A CPU device would compete with that work for its cores, and so might other threads.
            predicted=case.on_gpu and case.has_one_thread,
        )


def _change(case: Case, waits: list[Wait]) -> str | safety.Change | None:
    """The thread's own later commands stay behind the wait. Another thread's may not."""
    flow = case.flow
    edit = f"call queue.flush() there, and wait after that work{safety.stamps_later(case)}"
    if not flow.is_complete or any(map(flow.fetches, waits)):
        return None
    if are_on_several_threads(case.commands):
        return safety.dropping(case, waits, edit)
    return safety.provided(case, edit, safety.NOT_EXPOSED * (not flow.knows_all_buffers))


def _postpone(own: list[Stall], replay: Replay) -> None:
    for stall in own:
        replay.postpone_wait(stall.wait, stall.work_ns)
