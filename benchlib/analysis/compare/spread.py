"""How each account's time is spread over the processes of a merged snapshot."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import Literal

import attrs

from benchlib.model import paths
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot

TOGETHER = 0.9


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


def device_ns(process: Process) -> int:
    return process.totals.get(paths.ROOT, (None, 0))[1]


def workers(snapshot: Snapshot) -> list[Process]:
    """The processes that used a device. A parent that only feeds them says nothing of the job."""
    return [p for p in snapshot.processes if device_ns(p)] or list(snapshot.processes)


def slowest_process(snapshot: Snapshot) -> Process:
    """Ranks that wait for each other end together. Of those, it has the most device time."""
    longest = max(process.elapsed_ns or 0 for process in workers(snapshot))
    last = (p for p in workers(snapshot) if (p.elapsed_ns or 0) >= TOGETHER * longest)
    return max(last, key=device_ns)


def _ran_together(snapshot: Snapshot) -> bool:
    """Repeats of one run are merged too, and have no balance."""
    starts = sorted((p.started, p.elapsed_ns or 0) for p in workers(snapshot) if p.started)
    if is_one_job(snapshot) or not starts:
        return is_one_job(snapshot)
    with suppress(ValueError, TypeError):
        first, last = (datetime.fromisoformat(started) for started, _ in (starts[0], starts[-1]))
        return (last - first).total_seconds() * 1e9 <= starts[0][1]
    return False


def balance_gain_ns(snapshot: Snapshot) -> int:
    """The most that sharing the work out evenly could gain: in elapsed time, or in device time."""
    if not _ran_together(snapshot):
        return 0
    elapsed = [process.elapsed_ns or 0 for process in workers(snapshot)]
    on_device = [device_ns(process) for process in workers(snapshot)]
    gain = max(max(times) - sum(times) // len(times) for times in (elapsed, on_device))
    return min(gain, max(elapsed))
