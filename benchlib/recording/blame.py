"""Shares each wait out among the commands that ran during it, whichever recording they are in."""

from __future__ import annotations

import os
from array import array
from bisect import bisect_right
from collections import defaultdict
from operator import sub
from struct import Struct

from benchlib.intercept.columns import (
    INTERVAL,
    claim,
    intervals_of,
    last_end_before,
    sort_intervals,
)
from benchlib.intercept.records import CALLED, END, QUEUED, RETURNED, START, Records
from benchlib.recording.clock import WINDOW_NS
from benchlib.recording.totals import Totals
from benchlib.recording.window import Cause, Group, Shares, Window

RANKED_QUEUES = 4
"""With more than these, the queues that were not awaited claim in order of starting."""
LATENCY_NS, GAP_NS = 250_000, 50_000
"""What a driver may take by itself: for a wait, and for each stretch between its commands."""
_SAMPLES = 32

_GAP = Struct("qq")
"""A stretch of a wait that is not yet blamed, in host time."""

_unblamed: list[tuple[Totals, Group]] = []
"""The waits whose commands may not all have come in."""


def expect(totals: Totals, groups: list[Group]) -> None:
    """Take note of the waits among these. One that was alone is blamed on its own command."""
    for group in groups:
        if group.site.alone and group.site.outcome == "timed":
            count, waited_ns = len(group.records), group.records.sums.host_ns
            own_ns = min(group.records.sums.device_ns, waited_ns)
            totals.add_blame(group, group.cause, own_ns, count)
            unexplained = _unexplained_ns(waited_ns - own_ns, waits=count, gaps=count)
            totals.accounts[group.account.owner].unexplained_ns += unexplained
        elif group.site.blocking:
            _unblamed.append((totals, group))


def settle(windows: list[Window], taken_ns: int) -> list[Records]:
    """Blame the waits that had ended when the batch was taken, and return the others."""
    due = [(t, g) for t, g in _unblamed if g.records.sums.last_returned <= taken_ns]
    _unblamed[:] = [(t, g) for t, g in _unblamed if g.records.sums.last_returned > taken_ns]
    if due:
        candidates = _Candidates(windows, min(group.records.sums.first_called for _, group in due))
        for totals, group in due:
            candidates.blame(totals, group)
    return [group.records for _, group in _unblamed]


def shares_of(waits: Group) -> Shares:
    records, count = waits.records, len(waits.records)
    if not (waits.site.alone and waits.site.outcome == "timed"):
        return waits.shares or Shares([0] * count, [0] * count, [], [])
    waited = list(map(sub, records[RETURNED], records[CALLED]))
    own = list(map(min, map(sub, records[END], records[START]), waited))
    unexplained = [_unexplained_ns(ns, waits=1, gaps=1) for ns in map(sub, waited, own)]
    return Shares(unexplained, [1] * count, [waits.cause] * count, own)


def _unexplained_ns(unblamed_ns: int, waits: int, gaps: int) -> int:
    return max(unblamed_ns - waits * LATENCY_NS - gaps * GAP_NS, 0)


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
        end = last_end_before(self.intervals, host_ns - offset)
        return end and end + offset


class _Candidates:
    """The commands that some waits may have been for."""

    def __init__(self, windows: list[Window], since_ns: int) -> None:
        by_device, by_queue = defaultdict(list), defaultdict(list)
        for window in windows:
            for group in window.commands.groups(window.commands.start_since(since_ns)):
                if group.is_timed and (queue := group.site.queue):
                    by_device[queue.device].append(group)
                    by_queue[queue].append(group)
        self._missing_until = max((window.missing_until for window in windows), default=0)
        offsets = {device: _Offsets(own) for device, own in by_device.items()}
        causes: dict[Cause, int] = {}
        self._queues = {q: _Runs(own, offsets[q.device], causes) for q, own in by_queue.items()}
        self._others = list(self._queues.values())
        if len(by_queue) > RANKED_QUEUES:
            self._others = [_Runs(own, offsets[d], causes) for d, own in by_device.items()]
        self._causes = list(causes)

    def blame(self, totals: Totals, group: Group) -> None:
        """Share out a group of waits. The awaited queue has first claim on each instant.

        Other queues get the rest, since it is through their events that a queue stands still. The
        later one ended, the likelier it is what the program waited for, and the sooner its turn.
        """
        awaited = [self._queues[group.site.queue]] if group.site.queue in self._queues else []
        others = [runs for runs in self._others if runs not in awaited]
        sums: dict[int, int] = defaultdict(int)
        counts: dict[int, int] = defaultdict(int)
        unexplained, lengths, causes, shares = array("q"), array("i"), list[Cause](), array("q")
        explicable = group.site.name not in ("flush", "poll")  # Their gaps are their own sleeping.
        for start, end in zip(group.records[CALLED], group.records[RETURNED], strict=True):
            if len(others) > 1:
                others.sort(key=lambda runs: -runs.last_end(end))
            times: dict[int, int] = {}
            gaps, left_ns = _GAP.pack(start, end), end - start
            for runs in awaited + others:
                gaps = claim(runs.intervals, runs.offsets.at(end), gaps, times)
            for cause, ns in times.items():
                sums[cause] += ns
                counts[cause] += 1
                left_ns -= ns
                causes.append(self._causes[cause])
                shares.append(ns)
            lengths.append(len(times))
            in_sight = explicable and start >= self._missing_until
            unexplained.append(in_sight * _unexplained_ns(left_ns, 1, len(gaps) // _GAP.size))
        group.shares = Shares(unexplained, lengths, causes, shares)
        for cause, ns in sums.items():
            totals.add_blame(group, self._causes[cause], ns, counts[cause])
        totals.accounts[group.account.owner].unexplained_ns += sum(unexplained)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unblamed.clear)
