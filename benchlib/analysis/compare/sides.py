"""The two sides of a comparison, brought to the same number of runs."""

from __future__ import annotations

from collections import Counter, defaultdict

from benchlib.analysis.compare.repeats import Run, runs_of
from benchlib.model import paths
from benchlib.model.account import Account
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot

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
        self.accounts = {paths.ROOT: snapshot[paths.ROOT]} | {a.path: a for a in snapshot.accounts}
        self._children = defaultdict[str, list[str]](list)
        for path in self.accounts.keys() - {paths.ROOT}:
            self._children[paths.parent(path)].append(path)
        self.waits = defaultdict[str, Counter[Key]](Counter)
        """How long each account waited for each kernel or transfer to run."""
        self.warmups = Counter[str]()
        """How long each account waited for the driver to compile first launches."""
        for blame in snapshot.blames:
            wait_ns = self.wall(blame.account, blame.wait_ns)
            if blame.warmup:
                self.warmups[blame.account] += wait_ns
            else:
                self.waits[blame.account][blame.enqueued_in, blame.name] += wait_ns

    def account(self, path: str) -> Account:
        return self.accounts.get(path) or Account(path)

    def divisor(self, path: str) -> int:
        """What the account's commands, and all else but its wall time, are divided by."""
        return len(self._entered(path)) or 1 if self.per_run else 1

    def wall_divisor(self, path: str) -> int:
        return self.account(path).spans.count or 1 if self.calls_are_runs else self.divisor(path)

    def wall(self, path: str, ns: int | None) -> int:
        return divided(ns or 0, self.wall_divisor(path))

    def self_ns_by_run(self, path: str) -> list[int]:
        """An account's self time in each run. Empty where the snapshot does not know it."""

        def self_ns(process: Process) -> int:
            own, *below = (process.totals.get(p, (0, 0))[0] or 0 for p in family)
            return max(own - sum(below), 0)

        family = [path, *self._children[path]]
        if self.calls_are_runs:
            return []
        if len(self.runs) == 1:
            return [self.account(path).self_ns or 0]
        return [sum(map(self_ns, run)) for run in self._entered(path)]

    def device_ns_by_run(self, key: Key, total_ns: int) -> list[int]:
        """An operation's device time in each run. Empty where a merge did not keep it."""
        if len(self.runs) == 1:
            return [total_ns]
        found = [sum(p.operation_totals.get(key, 0) for p in run) for run in self._entered(key[0])]
        return found if sum(found) == total_ns else []

    def _entered(self, path: str) -> list[Run]:
        """The runs that a mean is taken over: those that have the account."""
        if not self.per_run or len(self.runs) == 1:
            return self.runs
        return [run for run in self.runs if any(path in process.totals for process in run)]


def divided(figure: int, divisor: int) -> int:
    """Rounded, and exact beyond the 53 bits of a float."""
    return (figure + divisor // 2) // divisor
