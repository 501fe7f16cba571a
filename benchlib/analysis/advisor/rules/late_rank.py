"""The ranks of an MPI job wait for one that has more to do."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, Cost
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.compare.late_ranks import Cause, Lateness, lateness, waiting_ns
from benchlib.model.advice import Basis, Finding
from benchlib.model.mpi import Work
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
    if late.ranks:
        text = f"The other ranks wait for {_named(late.ranks)}: {waited}"
        text += f". {_compared(late.ranks[0], cause)}" if cause else ""
    else:
        text = f"The ranks take turns in being late, and wait {waited}"
    change, gain_ns, basis = _change(late)
    subject = _named(late.ranks) if late.ranks else "all ranks"
    source = cause and cause.work.source
    yield Suggestion(
        Finding("late rank", subject, sum(waiting.values()), costliest.calls, costliest.source),
        text,
        change,
        basis=basis,
        gain_ns=gain_ns,
        cures=_costs(cause.work) if cause else (),
        sources=[source] if source else (),
    )


def _named(ranks: tuple[int, ...]) -> str:
    return f"rank{'s' if len(ranks) > 1 else ''} {words.listed(map(str, sorted(ranks)))}"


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


def _change(late: Lateness) -> tuple[str, int, Basis]:
    """The change, its gain and its basis.

    Balance is only a bound, since ranks still wait for whichever is a little slower in each step.
    """
    cause, balance_ns = late.cause, late.balance_gain_ns
    if not late.ranks:
        return "Even out the work of each step, or synchronise less often", balance_ns, "at most"
    if cause is None or cause.work.source is None:
        return "Share the work out evenly", balance_ns, "at most"
    if cause.usual_ns < SHARED * cause.own_ns and len(late.ranks) == 1:
        shared = duration(min(balance_ns, cause.gain_ns))
        return f"Sharing that out could gain {shared}. Without it", cause.gain_ns, "predicted"
    return "Share that work out evenly", balance_ns, "at most"


def _costs(work: Work) -> set[Cost]:
    if work.kind == "command":
        return {("kernel", work.name), ("commands", (work.name, work.source))}
    if work.kind == "build":
        return {("builds", work.source)}
    return {("host", work.name if work.kind == "account" else work.source)}
