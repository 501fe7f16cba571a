"""The two sides of a comparison, brought to the same number of runs."""

from __future__ import annotations

from collections import Counter

from benchlib.analysis.compare.repeats import Run, runs_of
from benchlib.model import paths
from benchlib.model.account import Account, Operation
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.sums import grouped

Key = tuple[str, str]
"""An account, and the name of a kernel or transfer in it."""


def sides(old: Snapshot, new: Snapshot) -> tuple[Side, Side]:
    """Both sides: as sums where they hold as many runs, and otherwise as the means of one run."""
    before, after = runs_of(old.processes), runs_of(new.processes)
    ranks = [Counter(process.rank for process in side.processes) for side in (old, new)]
    # The same processes on both sides are the same work, even if one side ran them all at once.
    if not (before and after) or (ranks[0] == ranks[1] and len(before) != len(after)):
        before, after = [list(old.processes)], [list(new.processes)]
    per_run = len(before) != len(after) or _calls_are_runs(old) or _calls_are_runs(new)
    return Side(old, before, per_run), Side(new, after, per_run)


def _calls_are_runs(snapshot: Snapshot) -> bool:
    return any(process.calls_are_runs for process in snapshot.processes)


class Side:
    """The old or the new snapshot, with the runs that it holds."""

    def __init__(self, snapshot: Snapshot, runs: list[Run], per_run: bool) -> None:
        self.snapshot, self.runs, self.per_run = snapshot, runs, per_run
        self.calls_are_runs = _calls_are_runs(snapshot)
        self.children = grouped(filter(None, snapshot), paths.parent)
        self.parts = {a.path: Part(self, a) for a in (snapshot[paths.ROOT], *snapshot.accounts)}
        for blame in snapshot.blames:
            part = self[blame.account]
            wait_ns = divided(blame.wait_ns, part.wall_runs)
            if blame.warmup:
                part.warmup_ns += wait_ns
            else:
                part.waits[blame.enqueued_in, blame.name] += wait_ns

    def __getitem__(self, path: str) -> Part:
        return self.parts.get(path) or Part(self, Account(path))

    def total(self, figure: str) -> int:
        return sum(getattr(part, figure) for part in self.parts.values())


class Part:
    """One account of a side. Its own figures are those that are compared: sums, or means."""

    def __init__(self, side: Side, account: Account) -> None:
        self.account, self._side, self._entered = account, side, side.runs
        if side.per_run and side.runs[1:]:  # A mean is over the runs that have the account.
            self._entered = [run for run in side.runs if any(account.path in p.totals for p in run)]
        self.runs = len(self._entered) or 1 if side.per_run else 1
        """What all but its wall time is divided by."""
        self.wall_runs = account.spans.count or 1 if side.calls_are_runs else self.runs
        self.self_ns = divided(account.self_ns or 0, self.wall_runs)
        self.build_ns = divided(account.build_ns or 0, self.wall_runs)
        self.builds = divided(account.builds, self.runs)
        self.device_ns = divided(account.device_ns, self.runs)
        self.waits = Counter[Key]()
        """How long it waited for each kernel or transfer to run."""
        self.warmup_ns = 0
        """How long it waited for the driver to compile first launches."""

    def self_ns_by_run(self) -> list[int]:
        """Empty where the snapshot does not know it."""

        def self_ns(process: Process) -> int:
            own, *below = (process.totals.get(path, (0, 0))[0] or 0 for path in family)
            return max(own - sum(below), 0)

        family = [self.account.path, *self._side.children[self.account.path]]
        if self._side.calls_are_runs:
            return []
        if len(self._side.runs) == 1:
            return [self.account.self_ns or 0]
        return [sum(map(self_ns, run)) for run in self._entered]

    def device_ns_by_run(self, op: Operation) -> list[int]:
        """Empty where a merge did not keep it."""
        if len(self._side.runs) == 1:
            return [op.device_ns]
        key = self.account.path, op.name
        found = [sum(p.operation_totals.get(key, 0) for p in run) for run in self._entered]
        return found if sum(found) == op.device_ns else []


def divided(figure: int, divisor: int) -> int:
    """Rounded, and exact beyond the 53 bits of a float."""
    return (figure + divisor // 2) // divisor
