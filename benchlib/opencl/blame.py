"""Shares a wait out among the commands that ran during it."""

from __future__ import annotations

from collections.abc import Collection
from operator import itemgetter

from benchlib.record.commands import BlameKey, Command, DeviceLabel, QueueLabel, Route

Stretch = tuple[int, int, Route, bool]
"""A start and an end in host time, whose they are, and whether they are a warm-up's."""


def apportion(
    account: str, start: int, end: int, queue: QueueLabel | None, commands: Collection[Command]
) -> dict[BlameKey, int]:
    """No instant is blamed twice, and the awaited queue has first claim on each.

    Other queues get the rest, since it is through their events that a queue stands still.
    Where the call named no queue, the awaited one is that whose command ended last.
    """
    stretches = _stretches(commands, start, end)
    if not stretches:
        return {}
    queue = queue or max(stretches, key=itemgetter(1))[2].label
    stretches.sort(key=itemgetter(0))

    times: dict[tuple[Route, bool], int] = {}
    gaps = _claim([(start, end)], [s for s in stretches if s[2].label is queue], times)
    _claim(gaps, [s for s in stretches if s[2].label is not queue], times)

    blames: dict[BlameKey, int] = {}
    for (route, warmup), ns in times.items():
        key = (account, route.operation.name, route.operation.tally.path, warmup)
        blames[key] = blames.get(key, 0) + ns
    return blames


def _stretches(commands: Collection[Command], start: int, end: int) -> list[Stretch]:
    # The clocks are aligned on these very commands, as in `analysis.clock`, so drift is no matter.
    offsets: dict[DeviceLabel, int] = {}
    for command in commands:
        if command.route.track:
            device, offset = command.route.label.device, command.called - command.queued
            if offset > offsets.setdefault(device, offset):
                offsets[device] = offset

    stretches = []
    for command in commands:
        route = command.route
        known = offsets.get(route.label.device)
        if known is None:  # Only tracked commands: the last of them is what ended the wait.
            last = max(c.end for c in commands if c.route.label.device == route.label.device)
            known = offsets[route.label.device] = end - last
        begun, ended = command.start + known, command.end + known
        if ended > start and begun - command.warmup < end:
            stretches.append((begun, ended, route, False))
            if command.warmup:
                stretches.append((begun - command.warmup, begun, route, True))
    return stretches


def _claim(
    gaps: list[tuple[int, int]], stretches: list[Stretch], times: dict[tuple[Route, bool], int]
) -> list[tuple[int, int]]:
    """Give each stretch what it covers of the gaps, and return what is left. Both are sorted."""
    if not stretches:
        return gaps
    left = []
    at = 0
    for low, high in gaps:
        while at < len(stretches) and low < high:
            begun, ended, route, warmup = stretches[at]
            if begun >= high:
                break
            if begun > low:
                left.append((low, begun))
                low = begun
            reach = ended if ended < high else high
            if reach > low:
                times[route, warmup] = times.get((route, warmup), 0) + reach - low
                low = reach
            at += ended <= high
        if low < high:
            left.append((low, high))
    return left
