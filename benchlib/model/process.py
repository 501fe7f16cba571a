"""Who made a recording, and what it built."""

from __future__ import annotations

import attrs

from benchlib.model.advice import Advice
from benchlib.model.frozen import FrozenDict
from benchlib.model.history import History
from benchlib.model.optional import optional
from benchlib.model.run import Run
from benchlib.model.source import Source


@attrs.frozen
class FailedThread:
    """A thread that an exception ended. The fields after its name are as in a `Process`."""

    name: str
    ended: str
    error: str | None
    error_at: Source | None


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
    thread: int | None = optional(None)
    """The ident of its main thread."""
    sources: tuple[str, ...] | None = optional(None)
    """Those of "layer" and "import tables" that saw OpenCL in use, and "unseen loader" if calls
    could pass them by. Without the layer, "wrappers". None in a run of an older release."""
    compiled: bool | None = optional(None)
    """Whether benchlib had all its parts in C."""
    ended: str | None = optional(None)
    """In the report that a process leaves: "exit", a signal's or an exception's name, or "running"
    in a checkpoint."""
    error: str | None = optional(None)
    """The first line of the message of the exception that `ended` names. A saved run keeps it
    only as far as it is the driver's."""
    error_at: Source | None = optional(None)
    """The last line of the program's own in that exception's traceback."""
    cut_short: bool = optional(False)
    """It ended without a chance to save, so its figures are those of its last checkpoint."""
    bounds: FrozenDict[str, int] = optional(FrozenDict())
    """Its critical path by bound, which a merge keeps in place of the timeline."""
    advice: tuple[Advice, ...] | None = optional(None)
    """That of its own report, which a merge keeps too. None if it was not worked out."""
    advice_faults: tuple[str, ...] = optional(())
    """What its advice lacks after errors inside benchlib, in sentences."""
    operation_totals: FrozenDict[tuple[str, str], int] = optional(FrozenDict())
    """In a merged snapshot, this process's own device time by account and operation name."""
    calls_are_runs: bool = optional(False)
    """Each call of an account was a run of its own, as in `futhark bench`."""
    sampled_without_gil: bool = optional(False)
    """Whether its samples were taken without the GIL. Of the others, fewer have a line."""
    run: Run | None = optional(None)
    """The start of a command that it belongs to, in the report that a process leaves."""
    why_uncompiled: str | None = optional(None)
    """Why a part in C was missing, and the remedy. An older release may not say."""
    name: str | None = optional(None)
    """Of a child of `multiprocessing`."""
    file: str | None = attrs.field(default=None, eq=False, repr=False, metadata={"optional": True})
    """In a merge of files, the name of its own. It is a label, and no part of the recording."""
    parent_pid: int | None = optional(None)
    system_ns: int | None = optional(None)
    """The CPU time that it spent in the operating system's kernel."""
    idle_ns: int = optional(0)
    """The time in which its main thread was seen to wait for a task or for a child."""
    installed_gpu: str | None = optional(None)
    """The maker of a GPU whose device file and OpenCL driver the machine has."""
    faulted_bytes: int | None = optional(None)
    """The memory that it touched for the first time, at one page for each page fault."""
    queued_ns: int = optional(0)
    """The longest that one of its threads was seen to wait for a core, in all."""
    cpu_ns: int | None = optional(None)
    """The CPU time of all its threads, with those of a driver for CPUs."""
    cores: int | None = optional(None)
    """How many it may run on."""
    failed_threads: tuple[FailedThread, ...] = optional(())
    file_digests: FrozenDict[str, str] = optional(FrozenDict())
    """Of the text that ran, for each file whose lines have text."""
    growing: tuple[History, ...] = optional(())
    """In a merged snapshot, this process's own costs per call that grow."""
    under_run: bool = optional(False)
    """Whether `benchlib run` recorded it, from its start."""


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
    may_differ: bool = optional(False)
    """Of one with repeats: a header may have changed between them, or it may have variables."""
