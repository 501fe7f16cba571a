"""Shares each wait out among the commands that ran during it, whichever recording they are in."""

from __future__ import annotations

import os
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from itertools import chain
from struct import Struct

from benchlib.capture.columns import INTERVAL, claim, column_of, intervals_of, sort_intervals
from benchlib.capture.records import CALLED, QUEUED, RETURNED, START, Batch
from benchlib.recording.clock import WINDOW_NS
from benchlib.recording.timeline import Cause, Group
from benchlib.recording.totals import Totals
from benchlib.runtime.originals import now_ns

MAX_REMEMBERED = 150_000
"""Commands. A wait that outlasts more than these is blamed on the latest of them."""
RANKED_QUEUES = 4
"""With more than these, the queues that were not awaited claim in order of starting."""
LATENCY_NS, GAP_NS = 250_000, 50_000
"""What a driver may take by itself: for a wait, and for each stretch between its commands."""
_SAMPLES = 32

_GAP = Struct("qq")
"""A stretch of a wait that is not yet blamed, in host time."""

_commands: deque[tuple[int, int, list[Group]]] = deque()
"""For each batch, a time by which its commands had ended, their number, and they."""
_waits: list[tuple[Totals, Group]] = []
_forgotten_until = 0
"""A wait that began before this may have been for commands that were let go."""


def remember(totals: Totals, groups: list[Group]) -> None:
    timed = [group for group in groups if group.site.type and group.site.outcome == "timed"]
    if timed:
        _commands.append((now_ns(), sum(len(group.records) for group in timed), timed))
    for group in groups:
        if group.site.alone and group.site.outcome == "timed":
            count, waited_ns = len(group.records), group.records.sums.host_ns
            own_ns = min(group.records.sums.device_ns, waited_ns)
            totals.add_blame(group, group.cause, own_ns, count)
            unexplained = unexplained_ns(waited_ns - own_ns, waits=count, gaps=count)
            totals.accounts[group.account.owner]["unexplained_ns"] += unexplained
        elif group.site.blocking:
            _waits.append((totals, group))


def unexplained_ns(unblamed_ns: int, waits: int, gaps: int) -> int:
    return max(unblamed_ns - waits * LATENCY_NS - gaps * GAP_NS, 0)


def settle(batch: Batch) -> None:
    """Blame the waits whose commands have all come in, and forget what no other can need."""
    global _forgotten_until
    due = [wait for wait in _waits if wait[1].records.sums.last_returned <= batch.taken_ns]
    _waits[:] = [wait for wait in _waits if wait[1].records.sums.last_returned > batch.taken_ns]
    if due:
        earliest = min(group.records.sums.first_called for _, group in due)
        ran = [group for ended, _, groups in _commands if ended >= earliest for group in groups]
        suspects = _Suspects(ran)
        for totals, group in due:
            suspects.blame(totals, group)

    going_on = [records for records in batch.unfinished if records.site.blocking]
    going_on += [group.records for _, group in _waits]
    needed = min((records.sums.first_called for records in going_on), default=batch.taken_ns)
    count = sum(count for _, count, _ in _commands)
    while _commands and (_commands[0][0] < needed or count > MAX_REMEMBERED):
        ended, dropped, _ = _commands.popleft()
        count -= dropped
        _forgotten_until = ended if ended >= needed else _forgotten_until


class _Offsets:
    """Host time less stamp, for one device.

    As in clock.py: a command is stamped QUEUED no sooner than it is called, and clocks
    drift, so the offset is found anew for each window.
    """

    def __init__(self, groups: list[Group]) -> None:
        found: dict[int, int] = {}
        for group in [group for group in groups if not group.site.adopted] or groups:
            called, queued = (group.records[column] for column in (CALLED, QUEUED))
            for at in range(0, len(called), 1 + len(called) // _SAMPLES):
                window, offset = called[at] // WINDOW_NS, called[at] - queued[at]
                found[window] = max(offset, found.get(window, offset))
        self._windows = sorted(found)
        self._offsets = [found[window] for window in self._windows]

    def at(self, host_ns: int) -> int:
        return self._offsets[max(bisect_right(self._windows, host_ns // WINDOW_NS) - 1, 0)]


class _Runs:
    """When some commands of one device ran, in order of starting, with the indices of causes."""

    def __init__(self, groups: list[Group], offsets: _Offsets, causes: dict[Cause, int]) -> None:
        parts = []
        for group in groups:
            number = causes.setdefault(group.cause, len(causes))
            parts.append(intervals_of(group.records.values, number))
            if group.warmup_ns:
                compiling = causes.setdefault(group.cause._replace(warmup=True), len(causes))
                start = group.records[START][-1]
                parts.append(INTERVAL.pack(start - group.warmup_ns, start, compiling, 0))
        self.intervals = sort_intervals(b"".join(parts))
        self.offsets = offsets

    def last_end(self, host_ns: int) -> int:
        """Of those that had started by then, in host time."""
        offset = self.offsets.at(host_ns)
        started = bisect_left(column_of(self.intervals, 0), host_ns - offset)
        return column_of(self.intervals, 3)[started - 1] + offset if started else 0


class _Suspects:
    """The commands that some waits may have been for."""

    def __init__(self, groups: list[Group]) -> None:
        by_device, by_queue = defaultdict(list), defaultdict(list)
        for group in groups:
            if queue := group.site.queue:
                by_device[queue.device].append(group)
                by_queue[queue].append(group)
        offsets = {device: _Offsets(own) for device, own in by_device.items()}
        causes: dict[Cause, int] = {}
        self._queues = {q: _Runs(own, offsets[q.device], causes) for q, own in by_queue.items()}
        self._others = list(self._queues.values())
        if len(by_queue) > RANKED_QUEUES:
            self._others = [_Runs(own, offsets[d], causes) for d, own in by_device.items()]
        self._causes = list(causes)

    def blame(self, totals: Totals, group: Group) -> None:
        """The awaited queue has first claim on each instant.

        Other queues get the rest, since it is through their events that a queue stands still. The
        later one ended, the likelier it is what the program waited for, and the sooner its turn.
        """
        awaited = [self._queues[group.site.queue]] if group.site.queue in self._queues else []
        others = [runs for runs in self._others if runs not in awaited]
        sums: dict[int, int] = defaultdict(int)
        counts: dict[int, int] = defaultdict(int)
        blames = []
        for start, end in zip(group.records[CALLED], group.records[RETURNED], strict=True):
            if len(others) > 1:
                others.sort(key=lambda runs: -runs.last_end(end))
            gaps, times = _GAP.pack(start, end), dict[int, int]()
            for runs in (*awaited, *others):
                gaps = claim(runs.intervals, runs.offsets.at(end), gaps, times)
            for cause, ns in times.items():
                sums[cause] += ns
                counts[cause] += 1
            # Of a poll, the gaps are the program's own sleeping.
            in_sight = start >= _forgotten_until and group.site.name not in ("flush", "poll")
            unblamed_ns = end - start - sum(times.values()) if in_sight else 0
            unexplained = unexplained_ns(unblamed_ns, waits=1, gaps=len(gaps) // _GAP.size)
            blames.append((unexplained, *chain(*times.items())))
        group.causes, group.blames = self._causes, blames
        for cause, ns in sums.items():
            totals.add_blame(group, self._causes[cause], ns, counts[cause])
        totals.accounts[group.account.owner]["unexplained_ns"] += sum(each[0] for each in blames)


def _forget_in_child() -> None:
    _commands.clear()
    _waits.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
