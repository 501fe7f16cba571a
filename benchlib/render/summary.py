"""The `summary` view: oxicuda's report."""

from __future__ import annotations

from benchlib.analysis.summary import ProfileSummary
from benchlib.render.screen import PLAIN, Screen
from benchlib.render.text import visible
from benchlib.render.units import UNKNOWN, duration, share


def report(summary: ProfileSummary, screen: Screen = PLAIN) -> list[str]:
    totals = [
        ("", "count", "time"),
        ("elapsed", "", _us(summary.total_duration_us)),
        ("kernels", _count(summary.kernel_count), _us(summary.kernel_time_us)),
        ("copies", _count(summary.memcpy_count), _us(summary.memcpy_time_us)),
        ("waits", _count(summary.sync_count), _us(summary.sync_time_us)),
    ]
    lines = [
        *screen.table(totals),
        "",
        f"compute utilisation {share(summary.compute_utilization, 1)}",
    ]
    kernels = [
        (visible(name), _count(count), _us(total_us), _us(total_us / count))
        for name, total_us, count in summary.kernel_breakdown
    ]
    if kernels:
        lines += ["", *screen.table([("kernel", "count", "time", "mean"), *kernels])]
    return lines


def _us(microseconds: float | None) -> str:
    return duration(None if microseconds is None else microseconds * 1e3)


def _count(number: int | None) -> str:
    return UNKNOWN if number is None else f"{number:,}"
