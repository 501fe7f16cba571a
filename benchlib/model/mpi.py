"""Time in calls of MPI, and what each rank did instead."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Literal

import attrs

from benchlib.model.frozen import FrozenDict
from benchlib.model.source import Source
from benchlib.model.sums import grouped, joined


@attrs.frozen
class MpiLine:
    """The calls of MPI that one line made while one account was current, on all ranks."""

    account: str
    source: Source | None
    calls: int
    """Of the MPI library. One call of mpi4py can make several."""
    total_ns: int
    least_ns: int
    """The total of the rank that spent the least here."""
    fastest_ns: tuple[int, ...]
    """Of a few calls, the same on each rank, the least time that any rank took, times the number of
    calls that it stands for. Empty unless all ranks that came here made equally many calls."""
    ranks: int = 1


@attrs.frozen
class Work:
    """Something that keeps a rank from its next call of MPI."""

    kind: Literal["command", "build", "line", "account"]
    """A command is one that the rank waited for. The last two are work on the host."""
    name: str
    """Of a command or an account."""
    source: Source | None


@attrs.frozen
class Rank:
    process: str
    """Its id."""
    mpi_ns: int
    work_ns: FrozenDict[Work, int]
    """Only the costliest."""


@attrs.frozen
class Mpi:
    lines: tuple[MpiLine, ...] = ()
    """The costliest first."""
    ranks: tuple[Rank, ...] = ()
    """The processes that called MPI."""


def pool_mpi(parts: Sequence[Mpi]) -> Mpi:
    """The MPI figures of different processes, added up."""
    same = grouped(joined(part.lines for part in parts), attrgetter("account", "source"))
    ranks = sorted(joined(part.ranks for part in parts), key=attrgetter("process"))
    return Mpi(costliest_first(map(_total, same.values())), tuple(ranks))


def costliest_first(lines: Iterable[MpiLine]) -> tuple[MpiLine, ...]:
    return tuple(sorted(lines, key=lambda line: (-line.total_ns, line.account, str(line.source))))


def _total(same: list[MpiLine]) -> MpiLine:
    in_step = all(line.calls * same[0].ranks == same[0].calls * line.ranks for line in same)
    samples = zip(*(line.fastest_ns for line in same), strict=False) if in_step else ()
    return attrs.evolve(
        same[0],
        calls=sum(line.calls for line in same),
        total_ns=sum(line.total_ns for line in same),
        least_ns=min(line.least_ns for line in same),
        fastest_ns=tuple(map(min, samples)),
        ranks=sum(line.ranks for line in same),
    )
