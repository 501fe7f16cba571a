"""What oxicuda's profiler reports: one summary of kernels, copies and waits."""

from __future__ import annotations

from operator import attrgetter
from typing import NamedTuple

import attrs

from benchlib.analysis.operations import operations
from benchlib.model.account import Operation
from benchlib.model.snapshot import Snapshot
from benchlib.model.sums import known_sum
from benchlib.model.units import UNKNOWN, duration, share
from benchlib.peers.cf4ocl import occupancy
from benchlib.render.sheet import PLAIN, Sheet
from benchlib.render.text import visible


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
        return "\n".join(view(self))


def profile_summary(snapshot: Snapshot) -> ProfileSummary:
    """oxicuda's summary, from the totals of the whole run."""
    pooled = operations(snapshot)
    kernels = [operation for operation in pooled if operation.kind == "kernel"]
    copies = [operation for operation in pooled if operation.kind == "transfer"]
    waited_ns = known_sum([account.wait_ns for account in snapshot.accounts])
    kernel_time_us = _time_us(kernels)
    _, utilization = occupancy(snapshot, attrgetter("kernel_busy_ns"))
    return ProfileSummary(
        total_duration_us=None if snapshot.elapsed_ns is None else snapshot.elapsed_ns / 1e3,
        kernel_count=sum(kernel.coverage.timed for kernel in kernels),
        kernel_time_us=kernel_time_us,
        memcpy_count=sum(copy.coverage.timed for copy in copies),
        memcpy_time_us=_time_us(copies),
        sync_count=None if waited_ns is None else sum(a.waits for a in snapshot.accounts),
        sync_time_us=None if waited_ns is None else waited_ns / 1e3,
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


def view(summary: ProfileSummary, sheet: Sheet = PLAIN) -> list[str]:
    totals = [
        ("", "count", "time"),
        ("elapsed", "", _us(summary.total_duration_us)),
        ("kernels", _count(summary.kernel_count), _us(summary.kernel_time_us)),
        ("copies", _count(summary.memcpy_count), _us(summary.memcpy_time_us)),
        ("waits", _count(summary.sync_count), _us(summary.sync_time_us)),
    ]
    utilisation = f"compute utilisation {share(summary.compute_utilization, 1)}"
    lines = [*sheet.table(totals), "", utilisation]
    kernels = [
        (visible(name), _count(count), _us(total_us), _us(total_us / count))
        for name, total_us, count in summary.kernel_breakdown
    ]
    if kernels:
        lines += ["", *sheet.table([("kernel", "count", "time", "mean"), *kernels])]
    return lines


def _us(microseconds: float | None) -> str:
    return duration(None if microseconds is None else microseconds * 1e3)


def _count(number: int | None) -> str:
    return UNKNOWN if number is None else f"{number:,}"
