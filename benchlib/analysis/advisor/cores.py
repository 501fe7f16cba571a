"""What dropping or moving waits can gain on a CPU device, which shares its cores with the host."""

from __future__ import annotations

from statistics import median

from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.savings import own_ns
from benchlib.analysis.advisor.stalls import Stall

USUAL_QUEUEING = 0.05
"""The share of its time that a thread may wait for a core on an idle machine, as it wakes."""


def gain_on_free_cores(case: Case, stalls: list[Stall], are_dropped: bool, gain_ns: int) -> int:
    """A replay's gain, less the part of it for which no core is free."""
    if all(device.gpu for device in case.snapshot.devices):
        return gain_ns
    start_ns = min(stall.wait.start_ns for stall in stalls)
    span_ns = max(stall.wait.end_ns + stall.work_ns for stall in stalls) - start_ns
    queued_ns = case.snapshot.processes[0].queued_ns * span_ns / (case.snapshot.elapsed_ns or 1)
    queued_ns = max(queued_ns - USUAL_QUEUEING * span_ns, 0)

    # As far as threads already wait for a core, more work at once only makes them wait longer.
    overlap_ns = sum(stall.overlap_ns for stall in stalls)
    possible_ns = max(min(overlap_ns - queued_ns, _spare_ns(case, span_ns)), 0)
    # The odd long wait was for a core, which another program will still have.
    waking_ns = [own_ns(stall.wait) for stall in stalls]
    usual_ns = median(waking_ns) * len(stalls)
    lost_ns = overlap_ns - possible_ns + min(max(sum(waking_ns) - usual_ns, 0), queued_ns)
    # After a wait the driver's threads have to be woken too, so dropping it saves two wakings.
    least_ns = possible_ns + 2 * usual_ns * are_dropped
    return round(max(gain_ns - lost_ns, min(gain_ns, least_ns)))


def _spare_ns(case: Case, span_ns: int) -> float:
    """How much sooner the work of this part of the run would end, if it kept all cores busy."""
    process = case.snapshot.processes[0]
    if process.cpu_ns is None or not process.cores:
        return span_ns
    # The rest of the run, such as its imports and builds, is taken to have used one core.
    used_ns = case.covered(process.cpu_ns) - (case.covered_ns - span_ns)
    return span_ns - used_ns / process.cores
