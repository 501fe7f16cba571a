"""Who made a recording, and what it built."""

from __future__ import annotations

import attrs

from benchlib.model.frozen import FrozenDict
from benchlib.model.source import Source


@attrs.frozen
class Process:
    """One recording by one process. It keeps its identity through any merge."""

    id: str
    """Renewed at `reset()` and at fork. An imported file's is a digest of its content."""
    host: str = ""
    pid: int | None = None
    rank: int | None = None
    argv: tuple[str, ...] = ()
    started: str | None = None
    """The date and time in UTC, in ISO 8601."""
    elapsed_ns: int | None = None
    versions: FrozenDict[str, str] = attrs.field(factory=FrozenDict)
    """Of Python, benchlib and pyopencl."""
    peak_bytes: FrozenDict[str, int] = attrs.field(factory=FrozenDict)
    """By memory space, empty if not measured. benchlib's own recordings have one: "device"."""
    totals: FrozenDict[str, tuple[int | None, int]] = attrs.field(factory=FrozenDict, repr=False)
    """In a merged snapshot, this process's own (`total_ns`, `device_total_ns`) by account."""


@attrs.frozen
class Build:
    """All the builds of one source with one set of options."""

    digest: str
    kernels: str
    """The names of its kernels, as the driver lists them."""
    count: int
    total_ns: int
    repeats: int
    """Builds after the first in a process, which `repeat_ns` sums."""
    repeat_ns: int
    source: Source | None = None
    """The line that built it last."""
