"""Shares a wait out among the commands that ran during it."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from operator import attrgetter

from benchlib.record.commands import BlameKey, Command, Route
from benchlib.record.ledger import QueueLabel

Folded = dict[QueueLabel, list[Command]]
"""The commands that were folded since a wait began."""
Gaps = list[tuple[int, int]]
"""The stretches of a wait that are not yet blamed, in host time and in order."""

_SAMPLES = 8
_start, _end = attrgetter("start"), attrgetter("end")


def apportion(
    account: str, start: int, end: int, awaited: QueueLabel | None, queues: Folded
) -> dict[BlameKey, int]:
    """No instant is blamed twice, and the awaited queue has first claim on each.

    Other queues get the rest, since it is through their events that a queue stands still. The
    later one ended, the likelier it is what the program waited for, and the sooner its turn.
    """
    claims: list[tuple[bool, int, int, list[Command], int]] = []
    for label, ran in queues.items():
        offset, command = _offset(ran, end), ran[0]
        if len(queues) == len(ran) == 1 and not command.warmup:  # A loop that waits each time.
            ns = min(command.end + offset, end) - max(command.start + offset, start)
            operation = command.route.operation
            return {(account, operation.name, operation.tally.path, False): ns} if ns > 0 else {}
        ran.sort(key=_start)
        if label.in_order:
            ran = ran[bisect_right(ran, start - offset, key=_end) :]
        if ran:
            claims.append((label is awaited, ran[-1].end + offset, len(claims), ran, offset))
    claims.sort(reverse=True)

    gaps = [(start, end)]
    blames: dict[BlameKey, int] = {}
    for _, _, _, ran, offset in claims:
        running: dict[Route, int] = defaultdict(int)
        compiling: dict[Route, int] = defaultdict(int)
        gaps = _claim(gaps, ran, offset, running, compiling)
        for warmup, times in ((False, running), (True, compiling)):
            for route, ns in times.items():
                key = (account, route.operation.name, route.operation.tally.path, warmup)
                blames[key] = blames.get(key, 0) + ns
    return blames


def _offset(commands: list[Command], end: int) -> int:
    """Host time less stamp, found as in `analysis.clock` on these very commands."""
    bounds = [c.called - c.queued for c in commands[-_SAMPLES:] if c.route.track]
    # Of a tracked command nobody saw the call, so take it to be what ended the wait.
    return max(bounds) if bounds else end - commands[-1].end


def _claim(
    gaps: Gaps,
    commands: list[Command],
    offset: int,
    running: dict[Route, int],
    compiling: dict[Route, int],
) -> Gaps:
    """Give each command what it covers of the gaps, and return what is left."""
    left, at, count = [], 0, len(commands)
    for low, high in gaps:
        low, high = low - offset, high - offset
        while at < count:
            command = commands[at]
            begun, ended = command.start, command.end
            if begun > low:
                ready = begun - command.warmup
                if ready >= high:
                    break
                if ready > low:
                    left.append((low + offset, ready + offset))
                    low = ready
                if ready < begun:
                    compiling[command.route] += min(begun, high) - low
                    low = min(begun, high)
            reach = ended if ended < high else high
            if reach > low:
                running[command.route] += reach - low
                low = reach
            if ended > high:
                break
            at += 1
        if low < high:
            left.append((low + offset, high + offset))
    return left
