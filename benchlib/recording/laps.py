"""`lap()`: what has changed in each account since the last one, cheaply enough for every step."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from operator import add, sub
from typing import Any

from benchlib.accounts.reading import read
from benchlib.accounts.stacks import Stacks
from benchlib.accounts.totals import by_number
from benchlib.intercept import fold_lock, stream
from benchlib.model import paths
from benchlib.recording.recording import Recording
from benchlib.runtime.faults import warn_once

_KEYS = ("account", "calls", "self_ns", "total_ns", "wait_ns", "commands", "device_ns")
_CALLS, _SELF, _TOTAL, _WAIT, _COMMANDS, _DEVICE = range(6)
_NOTHING = [0] * 6


def lap(stacks: Stacks) -> list[dict[str, Any]]:
    rows = fold_lock.run_locked(lambda: _lap(stacks))
    stream.deliver()
    return rows or []  # Without the lock, as in a signal's handler, the next lap has it all.


def _lap(stacks: Stacks) -> list[dict[str, Any]]:
    sums = stream.unfolded()
    reading = read(stacks)
    recording: Recording = reading.tree.recording
    figures: defaultdict[str, list[int]] = defaultdict(_NOTHING.copy)
    self_ns = reading.self_ns()
    for path, totals in list(reading.tree.accounts.items()):
        calls = totals.calls + reading.carried_over.get(totals, 0)
        figures[path] = [calls, self_ns[totals], 0, 0, 0, 0]

    for totals, s in recording.activity.totals.accounts.items() if recording.activity else ():
        sums.append((totals.number, s.commands, s.wait_ns, s.device_ns, s.untimed))
    for number, commands, wait_ns, device_ns, untimed in sums:
        if (account := by_number.get(number)) is not None and account.tree is reading.tree:
            own = figures[account.path]
            own[_COMMANDS] += commands
            own[_DEVICE] += device_ns
            own[_WAIT] += wait_ns if account.owner is account else 0  # Like its wall time.
            if untimed and stream.settings.profiling:
                warn_once(
                    "lap", "laps lack the device time of queues made before `import benchlib`"
                )
    for own in figures.values():
        own[_SELF], own[_WAIT] = reading.reconcile(own[_SELF], own[_WAIT])
    for worker in list(recording.workers.values()):
        for a in worker.accounts:
            more = a.calls, a.self_ns or 0, 0, a.wait_ns or 0, a.commands, a.device_ns
            figures[a.path] = list(map(add, figures[a.path], more))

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


@lru_cache(maxsize=16_384)
def _with_ancestors(path: str) -> tuple[str, ...]:
    return (*paths.lineage(path), paths.ROOT)
