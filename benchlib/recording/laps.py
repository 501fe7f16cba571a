"""`lap()`: what has changed in each account since the last one, cheaply enough for every step."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from operator import sub
from typing import Any

from benchlib.accounts.reading import read
from benchlib.accounts.stacks import Stacks
from benchlib.accounts.totals import AccountTotals, by_number
from benchlib.intercept import fold_lock, stream
from benchlib.model import paths
from benchlib.recording.recording import Recording
from benchlib.runtime.faults import warn_once

_KEYS = ("account", "calls", "self_ns", "total_ns", "wait_ns", "commands", "device_ns")
_CALLS, _SELF, _TOTAL, _WAIT, _COMMANDS, _DEVICE = range(6)
_NOTHING = [0] * 6

_Figures = defaultdict[str, list[int]]
"""By path, the recording's totals so far in the order of `_KEYS`."""


def lap(stacks: Stacks) -> list[dict[str, Any]]:
    rows = fold_lock.run_locked(lambda: _lap(stacks))
    stream.deliver()
    return rows or []  # Without the lock, as in a signal's handler, the next lap has it all.


def _lap(stacks: Stacks) -> list[dict[str, Any]]:
    unfolded = stream.unfolded()
    reading = read(stacks)
    recording: Recording = reading.tree.recording
    figures: _Figures = defaultdict(_NOTHING.copy)
    self_ns = reading.self_ns()
    for path, totals in list(reading.tree.accounts.items()):
        calls = totals.calls + reading.carried_over.get(totals, 0)
        figures[path] = [calls, self_ns[totals], 0, 0, 0, 0]

    for totals, sums in recording.activity.totals.accounts.items() if recording.activity else ():
        _add(figures, totals, sums.commands, sums.wait_ns, sums.device_ns, sums.untimed)
    for number, *more in unfolded:
        if (account := by_number.get(number)) is not None and account.tree is reading.tree:
            _add(figures, account, *more)
    for own in figures.values():  # As in a snapshot.
        own[_SELF] = max(own[_SELF], own[_WAIT] * reading.tree.has_tasks)
        own[_WAIT] = min(own[_WAIT], own[_SELF])
    _add_workers(figures, recording)
    before, recording.lapped = recording.lapped, figures
    for path, own in list(figures.items()):
        # The last lap may have read another thread's clock just before a task stopped it.
        own[_SELF] = max(own[_SELF], before.get(path, _NOTHING)[_SELF])
        for above in _with_ancestors(path):
            figures[above][_TOTAL] += own[_SELF]

    return [
        dict(zip(_KEYS, (path, *map(sub, figures[path], last)), strict=True))
        for path in sorted(figures, key=paths.split)
        if figures[path] != (last := before.get(path, _NOTHING))
    ]


def _add(
    figures: _Figures,
    account: AccountTotals,
    commands: int,
    wait_ns: int,
    device_ns: int,
    untimed: int,
) -> None:
    """A stand-in's commands count, but not its waiting, whose wall time is not billed."""
    if untimed and stream.settings.profiling:
        warn_once("lap", "laps lack the device time of queues made before `import benchlib`")
    own = figures[account.path]
    own[_COMMANDS] += commands
    own[_DEVICE] += device_ns
    if account.owner is account:
        own[_WAIT] += wait_ns


def _add_workers(figures: _Figures, recording: Recording) -> None:
    for worker in list(recording.workers.values()):
        for a in worker.accounts:
            more = a.calls, a.self_ns or 0, 0, a.wait_ns or 0, a.commands, a.device_ns
            figures[a.path] = list(map(sum, zip(figures[a.path], more, strict=True)))


@lru_cache(maxsize=16_384)
def _with_ancestors(path: str) -> tuple[str, ...]:
    return (*paths.lineage(path), paths.ROOT)
