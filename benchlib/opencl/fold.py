"""Folding: moving finished commands from the lanes into the books. It never waits for a device."""

from __future__ import annotations

import os
from bisect import bisect_left
from itertools import accumulate
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from benchlib.opencl.blame import Folded
from benchlib.opencl.lanes import MAX_PENDING, Lane, busy
from benchlib.opencl.stamps import read_stamps
from benchlib.record.commands import Command, listeners
from benchlib.record.compiled import slow_path
from benchlib.record.faults import absorb
from benchlib.record.stack import active
from benchlib.record.turn import if_free, if_free_within

if TYPE_CHECKING:
    from benchlib.opencl.waits import Wait

FOLD_EVERY = 256
"""Enqueues between folds, since most programs never flush. Holding more events slows NVIDIA."""

_EXECUTION_STATUS, _COMPLETE = 0x11D3, 0  # Failures are negative, and earlier states positive.
_NEIGHBOURS = 64
_GIVE_WAY_S = 0.1
_has_ended = attrgetter("ended")

first_launches: set[Command] = set()
waits: dict[Wait, Folded] = {}
"""Those that are not blamed yet."""


@slow_path
def fold(*, thorough: bool = False) -> None:
    active.countdown = FOLD_EVERY
    if not (busy or waits):
        return
    spent: list[Any] = []  # Releasing an event runs driver code, so that waits for the turn's end.
    try:
        timed = if_free(_fold, spent, thorough)
        if timed is None:
            # Threads that went on enqueueing would share the GIL with the one that is folding,
            # and outrun it for good.
            timed = if_free_within(_GIVE_WAY_S, _fold, spent, thorough)
        spent.clear()
        if timed and listeners:
            for listener in listeners[:]:
                listener(timed)
    except Exception as error:
        absorb(error)


def _fold(spent: list[Any], thorough: bool) -> list[Command]:
    ended = [*filter(_has_ended, list(waits))]
    timed: list[Command] = []
    for lane in list(busy):
        _fold_lane(lane, timed, spent, thorough or bool(ended))
        if not lane.pending:
            del busy[lane]
            spent.append(lane)

    if first_launches and not first_launches.isdisjoint(timed):
        _book_warmups(timed)
    for wait in ended:
        wait.blame(waits.pop(wait))
    return timed


def _status(command: Command) -> int:
    status: int = _COMPLETE if command.event is None else command.event.get_info(_EXECUTION_STATUS)
    return status


def _fold_lane(lane: Lane, timed: list[Command], spent: list[Any], thorough: bool) -> None:
    """Statuses come first, since asking an unfinished event for a stamp takes 150 µs to fail."""
    pending = lane.pending
    count = len(pending)
    if lane.label.in_order:
        # All before a complete command have ended too, so a few reads find the front. That
        # matters on NVIDIA, where a read costs a tenth of a launch.
        if count and _status(pending[count - 1]) != _COMPLETE:
            front = bisect_left(pending, True, 0, count - 1, key=lambda c: _status(c) != _COMPLETE)
            while front < count and _status(pending[front]) <= _COMPLETE:
                front += 1
            count = front
        finished = pending[:count]
    else:
        # Any command may be done. A long, stalled lane is read only as often as keeps that cheap.
        lane.credit += FOLD_EVERY * (16 if thorough else 2)
        if lane.credit < count:
            return
        lane.credit = 0
        finished = [command for command in pending[:count] if _status(command) <= _COMPLETE]

    before = len(timed)
    for command in read_stamps(finished, timed, spent, cl.Error):
        # Threads can append in another order than they enqueued, so it may yet be running.
        if (status := _status(command)) <= _COMPLETE:
            operation = command.route.operation
            first_launches.discard(command)
            spent.append(command.event)
            command.outcome = "failed" if status < _COMPLETE else "invalid_stamps"
            command.address, command.event = command.event.int_ptr, None
            operation.pending -= 1
            operation.outcomes[command.outcome] += 1
            command.route.books.untimed.append(command)
    all_timed = len(timed) - before == count
    pending[:count] = [] if all_timed else [c for c in pending[:count] if c.event is not None]
    if len(timed) > before:
        for folded in list(waits.values()):
            commands = folded.setdefault(lane.label, [])
            commands += timed[before:]
            del commands[:-MAX_PENDING]
        timed[-1].route.ledger.trim()


def _book_warmups(timed: list[Command]) -> None:
    """A first launch that stood ready while its device did nothing was being compiled."""
    firsts = sorted(first_launches.intersection(timed), key=attrgetter("start"))
    for ledger in {command.route.ledger for command in firsts}:
        recent = sorted(ledger.latest(len(timed) + _NEIGHBOURS))
        busy_until = [0, *accumulate((end for _, end in recent), max)]
        for command in (first for first in firsts if first.route.ledger is ledger):
            idle_since = busy_until[bisect_left(recent, (command.start,))]
            command.warmup = max(command.start - max(command.queued, command.submit, idle_since), 0)
            command.route.operation.warmup_ns += command.warmup
    first_launches.difference_update(firsts)


def _forget_in_child() -> None:
    first_launches.clear()
    waits.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
