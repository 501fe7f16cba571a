"""How each account's time is spread over the processes of a merged snapshot."""

from __future__ import annotations

from typing import Literal

import attrs

from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot


@attrs.frozen
class Spread:
    """One account's time, with its subtree, over the processes that share in it."""

    account: str
    processes: int
    min_ns: int
    mean_ns: float
    max_ns: int
    slowest: Process

    @property
    def imbalance(self) -> float:
        """How far the slowest process lies above the mean: 0.5 is half as long again."""
        return self.max_ns / self.mean_ns - 1


def spreads(snapshot: Snapshot, time: Literal["wall", "device"] = "wall") -> list[Spread]:
    """A spread for each account that has such time. Empty unless the snapshot is a merged one.

    A rank that never entered an account counts as zero, since the others wait for each other.
    Other processes, such as a parent and its workers, count only where they entered.
    """
    if time not in ("wall", "device"):
        raise ValueError(f'time is "wall" or "device", not {time!r}')
    column = 0 if time == "wall" else 1
    absent = (0, 0) if is_one_job(snapshot) else (None, None)
    found = []
    for path in snapshot:
        known = [
            (ns, process)
            for process in snapshot.processes
            if (ns := process.totals.get(path, absent)[column]) is not None
        ]
        times = [ns for ns, _ in known]
        if any(times):
            most, slowest = max(known, key=lambda pair: pair[0])
            mean = sum(times) / len(times)
            found.append(Spread(path, len(times), min(times), mean, most, slowest))
    return found


def is_one_job(snapshot: Snapshot) -> bool:
    """Whether every process has a rank of its own."""
    ranks = {process.rank for process in snapshot.processes} - {None}
    return len(ranks) == len(snapshot.processes)
