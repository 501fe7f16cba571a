"""A device, its queues and its clock."""

from __future__ import annotations

from bisect import bisect_right

import attrs

from benchlib.model.frozen import FrozenDict
from benchlib.model.optional import optional


@attrs.frozen
class Clock:
    """Turns a device's stamps into host time, in ns since the recording began."""

    points: tuple[tuple[int, int], ...] = attrs.field(repr=False)
    """(stamp, host time) pairs, at least one, rising in both. Stamps between are interpolated."""
    error_ns: int
    """How far a converted stamp can be from the truth."""
    rate: float | None = None
    """Device ns for each host ns, given only where that is provably not 1."""

    def to_host(self, stamp: int) -> int:
        after = bisect_right(self.points, (stamp,))
        left, left_host = self.points[after - 1 if after else 0]
        if not 0 < after < len(self.points):
            return left_host + (round((stamp - left) / self.rate) if self.rate else stamp - left)
        right, right_host = self.points[after]
        return left_host + (stamp - left) * (right_host - left_host) // (right - left)


@attrs.frozen
class Queue:
    name: str
    profiling: bool = True
    in_order: bool | None = None
    profiling_added: bool = optional(False)
    """benchlib turned profiling on, where the program had not asked for it."""
    context: int | None = optional(None)
    """The address of its context, which only the layer records."""


@attrs.frozen
class Peaks:
    """The best that `benchlib devices --measure` got out of a device. Rates are per second."""

    memory_bytes: int
    """Read and written together."""
    single_flops: int
    double_flops: int | None
    pinned_upload_bytes: int
    pinned_download_bytes: int
    pageable_upload_bytes: int
    pageable_download_bytes: int
    launch_ns: int
    """From enqueueing an empty kernel to the end of the wait for it."""


@attrs.frozen
class Device:
    """One device as one process used it. Its figures cover the whole run, not just the timeline."""

    name: str
    process: str = ""
    """The `id` of the process."""
    platform: str = ""
    driver: str = ""
    queues: tuple[Queue, ...] = ()
    sum_ns: int = 0
    """The sum of its timed commands' durations."""
    busy_ns: int | None = None
    """The union of their intervals. None if no command has stamps."""
    kernel_busy_ns: int | None = None
    """The same, of kernels alone."""
    span_ns: int | None = None
    """From the first START to the last END."""
    overlaps: FrozenDict[tuple[str, str], int] = attrs.field(factory=FrozenDict)
    """How long commands of two names ran at once, summed over every pair of commands."""
    exact: bool = True
    """False if a command was reported too late to place: unions and overlaps are then too low."""
    clock: Clock | None = None
    """None where the stamps cannot be tied to the host's clock, as in an imported file."""
    compute_units: int | None = optional(None)
    gpu: bool = optional(False)
    peaks: Peaks | None = optional(None)
