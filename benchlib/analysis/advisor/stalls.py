"""Waits for commands on the device, for the rules that would drop or move them."""

from __future__ import annotations

from bisect import bisect_left
from operator import attrgetter
from typing import NamedTuple

from benchlib.model.kinds import DEVICE_COPY
from benchlib.model.source import Source, whole_line
from benchlib.model.sums import grouped
from benchlib.model.timeline import Command, Timeline, Wait


class Stall(NamedTuple):
    """One that is followed by more calls. `Flow.fetches` says whether the host needs it."""

    wait: Wait
    work_ns: int
    """The host work between it and the thread's next call to OpenCL."""
    launches: int
    """Since the wait before."""

    @property
    def overlap_ns(self) -> int:
        """How much of that work could be done while the awaited commands run."""
        return min(self.work_ns, sum(blame.wait_ns for blame in self.wait.blames))


def stalls(timeline: Timeline, commands: list[Command]) -> dict[Source | None, list[Stall]]:
    """By line. `commands` are in the order of calling."""
    other_calls = [build.start_ns for build in timeline.builds]
    other_calls += (call.start_ns for call in timeline.objects if call.kind == "buffer")
    by_thread, found = grouped(commands, attrgetter("track.thread")), []
    for thread, waits in grouped(timeline.waits, attrgetter("track.thread")).items():
        own, seen = by_thread.get(thread, []), 0
        called = [command.called_ns or 0 for command in own]
        calls = sorted([*called, *other_calls])
        for at, wait in enumerate(waits):
            before, seen = seen, bisect_left(called, wait.end_ns)
            following, awaited = bisect_left(calls, wait.end_ns), own[before:seen]
            is_stall = awaited and following < len(calls) and not _is_pyopencls_own(wait)
            if is_stall and all(map(_is_on_the_device, awaited)):
                # Of two waits in a row, the host work follows the second.
                until_ns = min([calls[following], *(w.start_ns for w in waits[at + 1 : at + 2])])
                found.append(Stall(wait, max(until_ns - wait.end_ns, 0), len(awaited)))
    return grouped(found, lambda stall: whole_line(stall.wait.source))


def _is_pyopencls_own(wait: Wait) -> bool:
    """An `Array` waits for its oldest events once it has a dozen. No user can take that out."""
    if not (wait.call == "wait" and wait.within and wait.within.library == "pyopencl"):
        return False
    return not wait.within.function.endswith("finish")


def _is_on_the_device(command: Command) -> bool:
    """Not while it is being compiled, which is a cost of its own."""
    on_device = command.kind == "kernel" or command.name in ("fill", DEVICE_COPY)
    return on_device and not command.warmup_ns
