"""The verdict: what bounds a run."""

from __future__ import annotations

from collections import Counter
from typing import Literal, get_args

import attrs

from benchlib.analysis.compare.spread import slowest_process
from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.nodes import Subject
from benchlib.model.errors import BenchlibError
from benchlib.model.frozen import FrozenDict
from benchlib.model.snapshot import Snapshot

Bound = Literal["kernels", "transfers", "compiling", "launches", "host"]
BOUNDS: tuple[Bound, ...] = get_args(Bound)
UNEXPLAINED = "unexplained"
WAITING = ("asleep", "processes", "ranks")
"""Sleep with no known cause while others were busy, and waiting for processes or in MPI."""
MAX_UNEXPLAINED = 0.2
"""With more of the critical path unexplained, there is no verdict, and no advice on latency."""


@attrs.frozen
class Verdict:
    """How a run's critical path is split among kernels, transfers, compiling, launches and host."""

    bound: Bound
    shares: FrozenDict[str, float]
    """They add up to 1."""
    covered_ns: int
    """The length of the path: less than the run's, if the timeline was cut."""
    unexplained: float
    """The part of the share of launches that is waiting which no timed command explains."""
    estimated: bool
    """It comes from totals, for want of a timeline."""
    waiting: FrozenDict[str, float] = attrs.field(factory=FrozenDict)
    """The parts of the share of launches in which the program waited, but not for OpenCL: for
    other "processes", for "ranks" in MPI, or "asleep" for a cause that is not known."""


def verdict(snapshot: Snapshot) -> Verdict:
    """What bounds this run. That of a merged run is its slowest process's."""
    if graph.has_graph(snapshot):
        times = by_bound(snapshot)
    else:
        times = slowest_process(snapshot).bounds if snapshot.processes[1:] else estimate(snapshot)
    five = {bound: max(times.get(bound, 0), 0) for bound in BOUNDS}
    unexplained, coverage = times.get(UNEXPLAINED, 0), snapshot.coverage
    waited = {cause: times[cause] for cause in WAITING if times.get(cause, 0) > 0}
    latency_ns = five["launches"] + unexplained
    five["launches"] = latency_ns + sum(waited.values())
    if not (whole := sum(five.values())):
        raise BenchlibError("this run has no wall times to base a verdict on")
    # Waits for commands that were not timed pass for latency.
    if coverage.no_profiling and (not coverage.timed or latency_ns > MAX_UNEXPLAINED * whole):
        raise BenchlibError("this run has no verdict, since profiling was off on a queue")
    shares, waiting = (FrozenDict({k: ns / whole for k, ns in d.items()}) for d in (five, waited))
    bound = max(BOUNDS, key=five.__getitem__)
    return Verdict(bound, shares, whole, unexplained / whole, "estimated" in times, waiting)


def parts(verdict: Verdict) -> dict[str, float]:
    """The shares, the largest first, with each kind of waiting apart from the launches."""
    found = {**verdict.shares, **verdict.waiting}
    found["launches"] -= sum(verdict.waiting.values())
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def by_bound(snapshot: Snapshot) -> FrozenDict[str, int]:
    """The time on the critical path."""
    times: Counter[str] = Counter()
    for subject, ns in graph.build(snapshot).path_ns.items():
        times[bound_of(subject)] += ns
    # Behind commands that were not seen, one that was seems to be slow to start.
    latency_ns = times["launches"] + times[UNEXPLAINED]
    in_table_ns = sum(account.unexplained_ns for account in snapshot.accounts)
    kept_ns = sum(wait.unexplained_ns for wait in snapshot.timeline.waits)
    times[UNEXPLAINED] = max(min(in_table_ns, kept_ns, latency_ns), 0)
    times["launches"] = latency_ns - times[UNEXPLAINED]
    # The graph takes calls of MPI for host work.
    mpi_ns = sum(account.mpi_ns for account in snapshot.accounts)
    mpi_ns = min(mpi_ns * times.total() // (snapshot.elapsed_ns or 1), times["host"])
    times.update(ranks=mpi_ns, host=-mpi_ns)
    return FrozenDict(+times)


def bound_of(subject: Subject) -> str:
    if subject.role == "running":
        return "kernels" if subject.kind == "kernel" else "transfers"
    return "launches" if subject.role in ("calling", "waking") else subject.role


def estimate(snapshot: Snapshot) -> FrozenDict[str, int]:
    """The time by bound, from one process's totals. Its waits go to what they are blamed on."""
    if not snapshot.elapsed_ns or snapshot.billed_ns is None:
        return FrozenDict()
    kernels = {op.name for a in snapshot.accounts for op in a.operations if op.kind == "kernel"}
    times: Counter[str] = Counter()
    for blame in snapshot.blames:
        running = "kernels" if blame.name in kernels else "transfers"
        times["compiling" if blame.warmup else running] += blame.wait_ns
    times[UNEXPLAINED] = sum(account.unexplained_ns for account in snapshot.accounts)
    latency = sum(account.wait_ns or 0 for account in snapshot.accounts) - times.total()
    times["launches"] = max(latency, 0)
    for account in snapshot.accounts:
        times["compiling"] += account.build_ns or 0
        times["ranks"] += account.mpi_ns
        for op in account.operations:
            # Slow enqueue calls were held up by the commands: by a full queue, or a shared core.
            slow = op.enqueue_ns > graph.BLOCKED_CALL_NS * op.count
            held_ns = min(op.enqueue_ns, op.device_ns) if slow else 0
            times["kernels" if op.kind == "kernel" else "transfers"] += held_ns
            times["launches"] += op.enqueue_ns - held_ns
    times["processes"] = snapshot.processes[0].idle_ns
    times["host"] = snapshot.elapsed_ns - times.total()
    return FrozenDict(+times, estimated=0)
