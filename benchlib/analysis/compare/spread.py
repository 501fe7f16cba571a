"""How each account's time is spread over the processes of a merged snapshot."""

from __future__ import annotations

from typing import Literal

import attrs

from benchlib.analysis.compare.repeats import start_s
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
    Other processes, such as a parent and its workers, count only where they entered. The root's
    spread is that of the workers alone, without the time in which they waited for each other.
    """
    if time not in ("wall", "device"):
        raise ValueError(f'time is "wall" or "device", not {time!r}')
    column = 0 if time == "wall" else 1
    absent = (0, 0) if is_one_job(snapshot) else (None, None)
    found = []
    for path in snapshot:
        sharing = snapshot.processes if path else workers(snapshot)
        known = [(ns, p) for p in sharing if (ns := p.totals.get(path, absent)[column]) is not None]
        if (path, time) == (paths.ROOT, "wall"):
            known = [(max(ns - waiting_ns(process), 0), process) for ns, process in known]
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


def waiting_ns(process: Process) -> int:
    """Time spent waiting for a task or a child, or in MPI, whose share comes from the bounds."""
    in_mpi = process.bounds.get("ranks", 0) / (sum(process.bounds.values()) or 1)
    return process.idle_ns + round(in_mpi * (process.elapsed_ns or 0))


def at_work_ns(process: Process) -> int:
    return max((process.elapsed_ns or 0) - waiting_ns(process), 0)


def workers(snapshot: Snapshot) -> list[Process]:
    """The processes that used a device, and their siblings, but no parent that mostly waits."""
    processes = snapshot.processes
    if is_one_job(snapshot):
        return list(processes)
    parents = {(p.host, p.parent_pid) for p in processes if p.parent_pid}
    busy = [p for p in processes if (p.host, p.pid) not in parents or p.idle_ns < at_work_ns(p)]
    pools = {_pool_of(p) for p in busy if device_ns(p) and p.parent_pid}
    return [p for p in busy if device_ns(p) or _pool_of(p) in pools] or busy or list(processes)


def _pool_of(process: Process) -> object:
    return process.host, process.parent_pid, process.argv[:1]


def slowest_process(snapshot: Snapshot) -> Process:
    """The process that was at work the longest.

    Processes that wait for each other unseen end together. Of those, it has the most device time.
    """
    candidates = workers(snapshot)
    longest = max(candidates, key=at_work_ns)
    if any(map(waiting_ns, candidates)):
        return longest
    return max(
        (p for p in candidates if at_work_ns(p) >= TOGETHER * at_work_ns(longest)), key=device_ns
    )


def ran_together(processes: list[Process]) -> bool:
    """Whether all were running at one moment. Repeats of one run are merged too, and were not."""
    ranks = {process.rank for process in processes} - {None}
    if len(ranks) == len(processes):  # Their hosts' clocks may differ.
        return True
    lives = _lives(processes)
    return bool(lives) and lives[-1][0] <= min(end for _, end in lives)


def lasted_ns(processes: list[Process]) -> int:
    """The time in which any of them was running."""
    ns = reach = 0
    for start, end in _lives(processes):
        ns, reach = ns + max(end - max(start, reach), 0), max(reach, end)
    return ns or max(process.elapsed_ns or 0 for process in processes)


def _lives(processes: list[Process]) -> list[tuple[int, int]]:
    """The starts and ends in ns, in order, of those that say when they started."""
    starts = ((round(s * 1e9), p) for p in processes if (s := start_s(p)) is not None)
    return sorted((start, start + (process.elapsed_ns or 0)) for start, process in starts)


def balance_gain_ns(snapshot: Snapshot) -> int:
    """The most that sharing the work out evenly could gain: in time at work, or on devices."""
    if not ran_together(workers(snapshot)):
        return 0
    at_work = [at_work_ns(process) for process in workers(snapshot)]
    on_device = [device_ns(process) for process in workers(snapshot)]
    gain = max(max(times) - sum(times) // len(times) for times in (at_work, on_device))
    return min(gain, max(at_work))
