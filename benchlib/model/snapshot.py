"""The snapshot: everything that a recording knows, frozen."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

import attrs

from benchlib.model import paths
from benchlib.model.account import Account
from benchlib.model.calls import Call, Line
from benchlib.model.coverage import Coverage
from benchlib.model.device import Device
from benchlib.model.display import renderers
from benchlib.model.frozen import FrozenDict
from benchlib.model.mpi import Mpi
from benchlib.model.optional import optional
from benchlib.model.process import Build, Process
from benchlib.model.timeline import Blame, LineBlame, Timeline


@attrs.frozen(repr=False)
class Snapshot:
    """Immutable and picklable. `snap["kernel/step"]` is an account, and `snap[""]` the root."""

    processes: tuple[Process, ...] = ()
    """One, or several after a merge. Empty if benchlib was off throughout."""
    accounts: tuple[Account, ...] = ()
    """Depth first by name, the root first."""
    devices: tuple[Device, ...] = ()
    blames: tuple[Blame, ...] = ()
    """Whom each account waited for over the whole run, largest first."""
    builds: tuple[Build, ...] = ()
    left_out: FrozenDict[str, int] = attrs.field(factory=FrozenDict)
    """How many "blocks", "commands" and "queues" met a limit and were pooled as "(other)", and
    for how many "stretches" benchlib was turned off, and how many "children" left no figures."""
    timeline: Timeline = Timeline()
    calls: tuple[Call, ...] = optional(())
    lines: tuple[Line, ...] = optional(())
    line_blames: tuple[LineBlame, ...] = optional(())
    """`blames`, split by the line that waited and the line that enqueued; largest first."""
    mpi: Mpi = optional(Mpi())
    members: tuple[Snapshot, ...] = attrs.field(default=(), eq=False)
    """Of a merge: some of the processes' own snapshots, from which pictures draw timelines."""

    def __getitem__(self, account: paths.AccountLike) -> Account:
        path = paths.resolve(paths.spell(account))
        at = bisect_left(self.accounts, paths.split(path), key=lambda a: paths.split(a.path))
        if at < len(self.accounts) and self.accounts[at].path == path:
            return self.accounts[at]
        if path == paths.ROOT:
            return Account(paths.ROOT)
        raise KeyError(f"nothing was billed to the account {path!r}")

    def __contains__(self, account: paths.AccountLike) -> bool:
        try:
            self[account]
        except KeyError:
            return False
        return bool(self.accounts)

    def __iter__(self) -> Iterator[str]:
        return (account.path for account in self.accounts)

    def __len__(self) -> int:
        return len(self.accounts)

    @property
    def elapsed_ns(self) -> int | None:
        """From `reset()` to the snapshot: the largest of a merge, None if a file lacks it."""
        known = [p.elapsed_ns for p in self.processes if p.elapsed_ns is not None]
        return max(known, default=None if self.processes else 0)

    @property
    def billed_ns(self) -> int | None:
        """The sum of all self times. Threads, tasks and merging can take it past `elapsed_ns`."""
        return self[paths.ROOT].total_ns

    @property
    def coverage(self) -> Coverage:
        return Coverage.sum(account.coverage for account in self.accounts)

    @property
    def peak_bytes(self) -> int | None:
        """The most device memory that any one process held, if that was measured."""
        peaks = [p.peak_bytes["device"] for p in self.processes if "device" in p.peak_bytes]
        return max(peaks, default=None)

    @property
    def under_run(self) -> bool:
        """Whether `benchlib run` recorded it."""
        return any(process.under_run for process in self.processes)

    def rows(self) -> list[dict[str, Any]]:
        """A plain dict for each account, ready for `pandas.DataFrame`."""
        return [_row(account) for account in self.accounts]

    def _with(self, **facts: Any) -> Snapshot:
        """With these fields of its first process changed."""
        first, *others = self.processes
        return attrs.evolve(self, processes=(attrs.evolve(first, **facts), *others))

    def __repr__(self) -> str:
        return f"<Snapshot of {len(self.accounts)} accounts and {self.coverage.total} commands>"

    def __str__(self) -> str:
        return renderers["table"](self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return renderers["notebook"](self)


_FIGURES = (
    *("calls", "errors", "total_ns", "self_ns", "host_ns", "wait_ns", "build_ns", "cpu_ns"),
    *("waits", "builds", "commands", "device_ns", "device_total_ns"),
    *("flops", "nbytes", "allocated_bytes", "mpi_ns", "commands_total"),
)
_STATISTICS = ("min_ns", "mean_ns", "max_ns", "stddev_ns", "median_ns", "p95_ns")
_COUNTS = ("untimed", "failed", "pending", "sync")


def _row(account: Account) -> dict[str, Any]:
    return {
        "account": account.path,
        **{name: getattr(account, name) for name in _FIGURES},
        **{name: getattr(account.spans, name) for name in _STATISTICS},
        **{name: getattr(account.coverage, name) for name in _COUNTS},
        "source": account.source and str(account.source),
    }
