"""The program waits after about every launch, and pays the latency of each wait."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchlib.analysis.advisor import cores, safety, savings, topic
from benchlib.analysis.advisor.case import MANY, Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.dataflow.flow import Loss

PRECEDENCE = Precedence.FASTER


def suggest(case: Case) -> Iterator[Suggestion]:
    lines = [line for line, own in case.stalls.items() if len(own) >= MANY / 2]
    lines = [line for line in lines if ("wait", line) not in case.cured]
    if not case.matters(sum(savings.own_ns(s.wait) for line in lines for s in case.stalls[line])):
        return
    idle = {line: [s for s in case.stalls[line] if not case.flow.fetches(s.wait)] for line in lines}
    frequent = [stall for own in idle.values() if len(own) >= MANY / 2 for stall in own]
    if len(waits := [stall.wait for stall in frequent]) < MANY:
        return
    about, launches = topic.of_calls(waits), sum(stall.launches for stall in frequent)
    *there, _ = case.waits_at(about.lines)  # The last is the one that stays.
    dropped = [wait for wait in there if not case.flow.fetches(wait)]
    edit = "wait once, when the result is needed"
    if len(dropped) < len(there):
        edit = "wait there only when the host needs a transfer or its own memory"
    edit += safety.stamps_later(case)
    change: str | safety.Change | None
    # The user may know that fewer of them fetch.
    if case.flow.loss_without([*there, *case.dropped]) is not Loss.ORDER:
        change = safety.dropping(case, dropped, edit)
    else:
        edit = f"order the commands that share buffers by wait_for=, and {edit}"
        change = safety.provided(case, edit, safety.NOT_EXPOSED * (not case.flow.knows_all_buffers))
    if change:
        cost_ns = sum(map(savings.own_ns, waits))
        limited = partial(cores.gain_on_free_cores, case, frequent, True)
        yield Suggestion(
            about,
            f"The program waits {len(waits):,} times for {launches:,} launches{about.at}, and "
            "fetches nothing",
            change,
            savings.Saving(cost_ns, lambda r: r.remove_waits(waits), limited=limited),
            predicted=case.on_gpu,
        )
