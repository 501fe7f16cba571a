"""The lives of buffers, kernels, queues and contexts, for the rules about making them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from benchlib.analysis.advisor.case import Case, Cost, grouped, host_costs, shared
from benchlib.analysis.critical_path.replay import Replay, call_ns
from benchlib.model.source import whole_line
from benchlib.model.timeline import Command, ObjectCall

# cl_mem_flags
READ_ONLY, USE_HOST_PTR, ALLOC_HOST_PTR, COPY_HOST_PTR = 4, 8, 16, 32

PAGE_FAULTS_NS = 1.0
"""For each byte, at most. A CPU driver's new buffer has no pages until a command touches them."""


class Life(NamedTuple):
    made: ObjectCall
    released: ObjectCall | None


def lives(case: Case, kind: str) -> list[Life]:
    return _by_kind(case).get(kind, [])


@shared
def _by_kind(case: Case) -> dict[str, list[Life]]:
    calls = case.timeline.objects
    released = {(call.kind, call.number): call for call in calls if not call.made}
    made = (Life(call, released.get((call.kind, call.number))) for call in calls if call.made)
    return grouped(made, lambda life: str(life.made.kind))


def _calls(objects: Iterable[Life]) -> Iterator[ObjectCall]:
    return (call for life in objects for call in life if call)


def calls_ns(objects: Iterable[Life]) -> int:
    return sum(call.end_ns - call.start_ns for call in _calls(objects))


def without_objects(objects: Iterable[Life], replay: Replay) -> None:
    for call in _calls(objects):
        replay.remove_work(call.track.thread, call.start_ns, call.end_ns)


def buffers_ns(case: Case, buffers: Collection[Life]) -> int:
    return calls_ns(buffers) + sum(_deferred_ns(case, buffers).values())


def without_buffers(case: Case, buffers: Collection[Life], replay: Replay) -> None:
    without_objects(buffers, replay)
    for command, ns in _deferred_ns(case, buffers).items():
        (replay.hasten if case.on_gpu else replay.speed_up)(command, ns)


def _deferred_ns(case: Case, buffers: Collection[Life]) -> dict[Command, int]:
    """The cost of these buffers that drivers defer to the first command that uses each.

    It lengthens that command's call on a GPU, and its run on a CPU.
    """
    untouched = (b.made for b in buffers if case.on_gpu or not b.made.flags & COPY_HOST_PTR)
    fresh, found = {made.number: made.nbytes or 0 for made in untouched}, {}
    for command in case.commands if fresh else ():
        if nbytes := sum(fresh.pop(number, 0) for number in command.buffers):
            if not case.on_gpu:
                found[command] = min(command.duration_ns, round(nbytes * PAGE_FAULTS_NS))
            elif command.kind == "kernel":
                found[command] = call_ns(command)
    # Page faults are system time. Without much of that, the driver has reused its memory.
    system_ns = case.snapshot.processes[0].system_ns
    if case.on_gpu or system_ns is None:
        return found
    part = min(case.covered(system_ns) / (sum(found.values()) or 1), 1)
    return {command: round(ns * part) for command, ns in found.items()}


def objects_cured(objects: Collection[Life]) -> set[Cost]:
    made = [life.made for life in objects]
    places = {(call.kind, call.source) for call in made}
    return {("objects", (kind, whole_line(source))) for kind, source in places} | host_costs(made)
