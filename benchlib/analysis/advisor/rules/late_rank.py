"""The ranks of an MPI job wait for one that has more to do."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.compare.late_ranks import Cause, lateness, waiting_ns
from benchlib.model.units import duration

PRECEDENCE = Precedence.ROOT_CAUSE
SHARED = 0.1
"""Work of which the other ranks do less than this much is the late rank's alone."""
UNSAMPLED = "on the host (benchlib run would find the line)"


def suggest(case: Case) -> Iterator[Suggestion]:
    if not (late := lateness(case.snapshot)):
        return
    waiting = waiting_ns(case.snapshot)
    costliest, cause = max(waiting, key=waiting.__getitem__), late.cause
    waited = f"{duration(late.waited_ns)} each, mostly{words.at(costliest.source) or ' in MPI'}"
    subject, text = "all ranks", f"The ranks take turns in being late, and wait {waited}"
    change = "Even out the work of each step, or synchronise less often"
    if late.ranks:
        subject = (
            f"rank{'s' if late.ranks[1:] else ''} {words.listed(map(str, sorted(late.ranks)))}"
        )
        text = f"The other ranks wait for {subject}: {waited}"
        text += f". {_compared(late.ranks[0], cause)}" if cause else ""
        change = f"Share {'that' if cause and cause.work.source else 'the'} work out evenly"
    # Balance is only a bound, since ranks still wait for whichever is a little slower in each step.
    gain_ns, is_alone = late.balance_gain_ns, False
    if (
        cause
        and cause.work.source
        and cause.usual_ns < SHARED * cause.own_ns
        and not late.ranks[1:]
    ):
        change = f"Sharing that out could gain {duration(min(gain_ns, cause.gain_ns))}. Without it"
        gain_ns, is_alone = cause.gain_ns, True
    lines = [line for line in (cause and cause.work.source, costliest.source) if line]
    saving = savings.Saving(sum(waiting.values()), gain_ns=gain_ns)
    yield Suggestion(topic.Topic(subject, costliest.calls, lines), text, change, saving, is_alone)


def _compared(rank: int, cause: Cause) -> str:
    work, at = cause.work, words.at(cause.work.source)
    what = {
        "command": f"waiting for {work.name}{at}",
        "build": f"compiling{at}",
        "line": f"on the host{at}",
        "account": f"on the host in {work.name}{at}" if work.name else UNSAMPLED,
    }[work.kind]
    usual = f"they spend {duration(cause.usual_ns)}" if cause.usual_ns else "they do not"
    return f"Rank {rank} spends {duration(cause.own_ns)} {what}, and {usual}"
