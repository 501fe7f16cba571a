"""What dropping or moving waits can gain on a CPU device, which shares its cores with the host."""

from __future__ import annotations

import math
from statistics import median

from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.savings import own_ns
from benchlib.analysis.advisor.stalls import Stall


def most_gain_ns(case: Case, stalls: list[Stall], are_dropped: bool) -> float:
    """Infinite unless the cores are too full for all the host work to overlap with the commands."""
    overlap_ns = sum(stall.overlap_ns for stall in stalls)
    if all(device.gpu for device in case.snapshot.devices):
        return math.inf
    if (free_ns := _free_ns(case, stalls, overlap_ns)) >= overlap_ns:
        return math.inf
    # A wait wakes the host, which is measured, and then the driver's threads. The median leaves
    # out the waits in which another program had the core.
    return free_ns + 2 * median(own_ns(stall.wait) for stall in stalls) * len(stalls) * are_dropped


def _free_ns(case: Case, stalls: list[Stall], overlap_ns: int) -> float:
    """How much sooner the work from the first stall to the last would end, on all the cores."""
    process = case.snapshot.processes[0]
    if case.covered(process.queued_ns) >= overlap_ns:
        return 0  # Threads wait that long for a core already.
    if process.cpu_ns is None or not process.cores:
        return math.inf
    start_ns = min(stall.wait.start_ns for stall in stalls)
    span_ns = max(stall.wait.end_ns + stall.work_ns for stall in stalls) - start_ns
    # The rest of the run, such as its imports and builds, is taken to have used one core.
    used_ns = case.covered(process.cpu_ns) - (case.covered_ns - span_ns)
    return max(span_ns - used_ns / process.cores, 0)
