"""What oxicuda's profiler reports: one summary of kernels, copies and waits."""

from __future__ import annotations

from operator import attrgetter
from typing import NamedTuple

import attrs

from benchlib.analysis.queues import occupancy, operations
from benchlib.model.account import Operation
from benchlib.model.snapshot import Snapshot


class KernelTotal(NamedTuple):
    name: str
    total_us: float
    count: int  # type: ignore[assignment]  # oxicuda's name hides `tuple.count`.


@attrs.frozen
class ProfileSummary:
    """The whole run. Counts are of timed commands, and a figure that was not measured is None."""

    total_duration_us: float | None
    """The elapsed time."""
    kernel_count: int
    kernel_time_us: float | None
    memcpy_count: int
    memcpy_time_us: float | None
    sync_count: int | None
    sync_time_us: float | None
    """The host's waits for a device."""
    kernel_breakdown: tuple[KernelTotal, ...]
    """The largest first."""
    compute_utilization: float | None
    """The share of the elapsed time in which a kernel ran; of several devices, the mean."""

    def format_report(self) -> str:
        """These figures as text, with the mean of each kernel."""
        from benchlib.render.summary import report

        return "\n".join(report(self))


def profile_summary(snapshot: Snapshot) -> ProfileSummary:
    """oxicuda's summary, from the totals of the whole run."""
    pooled = operations(snapshot)
    kernels = [operation for operation in pooled if operation.kind == "kernel"]
    copies = [operation for operation in pooled if operation.kind == "transfer"]
    waited = [account.wait_ns for account in snapshot.accounts if account.wait_ns is not None]
    waits_known = len(waited) == len(snapshot.accounts)
    kernel_time_us = _time_us(kernels)
    _, utilization = occupancy(snapshot, attrgetter("kernel_busy_ns"))
    return ProfileSummary(
        total_duration_us=None if snapshot.elapsed_ns is None else snapshot.elapsed_ns / 1e3,
        kernel_count=sum(kernel.coverage.timed for kernel in kernels),
        kernel_time_us=kernel_time_us,
        memcpy_count=sum(copy.coverage.timed for copy in copies),
        memcpy_time_us=_time_us(copies),
        sync_count=sum(account.waits for account in snapshot.accounts) if waits_known else None,
        sync_time_us=sum(waited) / 1e3 if waits_known else None,
        kernel_breakdown=tuple(
            KernelTotal(kernel.name, kernel.device_ns / 1e3, kernel.coverage.timed)
            for kernel in sorted(kernels, key=lambda kernel: -kernel.device_ns)
            if kernel.coverage.timed
        ),
        compute_utilization=None if kernel_time_us is None else utilization,
    )


def _time_us(group: list[Operation]) -> float | None:
    if group and not any(operation.coverage.timed for operation in group):
        return None
    return sum(operation.device_ns for operation in group) / 1e3
