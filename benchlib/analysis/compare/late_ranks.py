"""How much of a job's time in MPI was waiting for a late rank, and which rank that was.

A rank that comes last to a call waits for nobody, so its time is what the call itself costs. What
the others spend beyond that is waiting. Only durations are compared, so clocks need not agree.
"""

from __future__ import annotations

from statistics import median_low

import attrs

from benchlib.model.mpi import MpiLine, Rank, Work
from benchlib.model.snapshot import Snapshot

AS_LATE = 0.2
"""A rank is late too if its lead over the mean falls short of the latest's by less than this."""
EXPLAINED = 0.25
"""A cause explains at least this much of the lateness."""


@attrs.frozen
class Cause:
    work: Work
    own_ns: int
    usual_ns: int
    """The mean of the ranks that are not late."""
    gain_ns: int
    """If the latest rank took no longer over it than they do."""


@attrs.frozen
class Lateness:
    ranks: tuple[int, ...]
    """Those that the others waited for, the latest first. Empty if they took turns."""
    waited_ns: int
    """By each of the others, on average."""
    balance_gain_ns: int
    cause: Cause | None = None


def waiting_ns(snapshot: Snapshot) -> dict[MpiLine, int]:
    """Each line's waiting for late ranks, over all ranks. Empty unless they are of one job."""
    lines, ranks = snapshot.mpi.lines, _ranks(snapshot)
    if not ranks:
        return {}
    in_step = [line for line in lines if line.fastest_ns and line.ranks == len(ranks)]
    waiting = {
        line: line.total_ns - line.ranks * min(line.least_ns, sum(line.fastest_ns))
        for line in in_step
    }
    # A send pairs with a receive on another line, so the other lines are compared as a whole.
    others = [line for line in lines if line not in waiting]
    others_ns = sum(line.total_ns for line in others)
    least_ns = min(rank.mpi_ns for rank in ranks.values()) - sum(n.least_ns for n in in_step)
    beyond_ns = max(others_ns - len(ranks) * max(least_ns, 0), 0)
    return waiting | {line: line.total_ns * beyond_ns // (others_ns or 1) for line in others}


def lateness(snapshot: Snapshot) -> Lateness | None:
    """Which ranks were late, and why. None unless the snapshot is of several ranks of one job."""
    if not (ranks := _ranks(snapshot)):
        return None
    mean_waiting_ns = sum(waiting_ns(snapshot).values()) // len(ranks)
    busy = _busy_ns(snapshot, ranks)
    order = sorted(ranks, key=lambda number: (-busy[number], number))
    latest, mean_busy_ns = ranks[order[0]], sum(busy.values()) / len(busy)
    gain_ns = sum(rank.mpi_ns for rank in ranks.values()) // len(ranks) - latest.mpi_ns
    slack_ns = AS_LATE * (busy[order[0]] - mean_busy_ns)
    late = [number for number in order if busy[order[0]] - busy[number] < slack_ns]
    if not late or 2 * gain_ns < mean_waiting_ns:
        return Lateness((), mean_waiting_ns, mean_waiting_ns)
    others = [ranks[number] for number in order[len(late) :]]
    waited_ns = sum(rank.mpi_ns for rank in others) // len(others) - latest.mpi_ns
    return Lateness(tuple(late), waited_ns, gain_ns, _cause(latest, others, waited_ns))


def _ranks(snapshot: Snapshot) -> dict[int, Rank]:
    """The ranks by number. Empty for merged repeats of a run, which wait for nobody."""
    numbers = {process.id: process.rank for process in snapshot.processes}
    ranks = {n: rank for rank in snapshot.mpi.ranks if (n := numbers.get(rank.process)) is not None}
    return ranks if len(ranks) == len(snapshot.mpi.ranks) > 1 else {}


def _busy_ns(snapshot: Snapshot, ranks: dict[int, Rank]) -> dict[int, int]:
    """Time outside MPI. Nobody waits for what a rank does once most others have ended."""
    elapsed = {process.id: process.elapsed_ns or 0 for process in snapshot.processes}
    end_ns = median_low(elapsed[rank.process] for rank in ranks.values())
    return {n: min(elapsed[rank.process], end_ns) - rank.mpi_ns for n, rank in ranks.items()}


def _cause(latest: Rank, others: list[Rank], waited_ns: int) -> Cause | None:
    """The work in which the latest rank exceeds the others by about as much as they waited."""
    lead_ns = min(rank.mpi_ns for rank in others) - latest.mpi_ns
    causes = []
    for work, ns in latest.work_ns.items():
        usual_ns = sum(rank.work_ns.get(work, 0) for rank in others) // len(others)
        if ns - usual_ns >= EXPLAINED * waited_ns:
            causes.append(Cause(work, ns, usual_ns, max(min(ns - usual_ns, lead_ns), 0)))
    return min(causes, key=lambda c: abs(c.own_ns - c.usual_ns - waited_ns), default=None)
