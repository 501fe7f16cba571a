"""Waits that fetch nothing, for the rules that would drop or move them."""

from __future__ import annotations

from bisect import bisect_left
from operator import attrgetter
from typing import NamedTuple

from benchlib.analysis.advisor.case import Case, grouped, line_of, shared
from benchlib.analysis.advisor.objects import ALLOC_HOST_PTR, USE_HOST_PTR
from benchlib.model.source import Source
from benchlib.model.timeline import Command, Wait

_IN_HOST_MEMORY = USE_HOST_PTR | ALLOC_HOST_PTR


class Stall(NamedTuple):
    """A wait after which the host can see nothing new."""

    position: int
    """Among the timeline's waits."""
    wait: Wait
    work_ns: int
    """The host work between it and the thread's next call to OpenCL."""
    launches: int
    """Since the wait before."""


def latency_ns(wait: Wait) -> int:
    """The part of a wait in which no command ran."""
    ns = wait.end_ns - wait.start_ns
    for blame in wait.blames:
        ns -= blame.wait_ns
    return ns


@shared
def stalls(case: Case) -> dict[Source | None, list[Stall]]:
    """The waits that fetch nothing, by line: the host can see no result of what they awaited."""
    timeline, found = case.timeline, []
    if all(wait.call not in ("finish", "wait", "poll") for wait in timeline.waits):
        return {}
    in_sight = {call.number for call in timeline.objects if call.flags & _IN_HOST_MEMORY}
    in_sight.add(0)  # The number of all shared virtual memory.
    other_calls = [build.start_ns for build in timeline.builds]
    other_calls += (call.start_ns for call in timeline.objects if call.kind == "buffer")
    commands = grouped(case.commands, attrgetter("track.thread"))
    for thread, waits in grouped(enumerate(timeline.waits), lambda w: w[1].track.thread).items():
        own, seen = commands.get(thread, []), 0
        called = [command.called_ns or 0 for command in own]
        stops = sorted([*called, *other_calls])
        for position, wait in waits:
            before, seen = seen, bisect_left(called, wait.end_ns)
            following = bisect_left(stops, wait.end_ns)
            awaited = own[before:seen]
            if awaited and following < len(stops) and all(_stays(c, in_sight) for c in awaited):
                found.append(Stall(position, wait, stops[following] - wait.end_ns, len(awaited)))
    # Of two waits in a row, the host work follows the second.
    starts = {at: wait.start_ns for at, wait in enumerate(timeline.waits, -1)}
    for at, stall in enumerate(found):
        until_next_ns = starts.get(stall.position, -1) - stall.wait.end_ns
        if 0 <= until_next_ns < stall.work_ns:
            found[at] = stall._replace(work_ns=until_next_ns)
    return grouped(found, lambda stall: line_of(stall.wait))


def _stays(command: Command, in_sight: set[int]) -> bool:
    """Whether all that it does stays on the device."""
    on_device = command.kind == "kernel" or command.type in ("COPY_BUFFER", "FILL_BUFFER")
    return on_device and in_sight.isdisjoint(command.buffers) and not command.warmup_ns
