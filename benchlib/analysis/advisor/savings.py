"""What a change saves, for the kinds of change that several rules propose."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import attrs

from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import Call, by_line
from benchlib.analysis.advisor.topic import Cost, costs_of
from benchlib.analysis.critical_path.replay import Edit, Replay
from benchlib.model.kinds import COPY_HOST_PTR, UPLOAD
from benchlib.model.timeline import Command, ObjectCall, Wait

PAGE_FAULTS_NS = 1.0
"""For each byte, at most. A CPU driver's new buffer has no pages until a command touches them."""


@attrs.frozen
class Saving:
    cost_ns: int
    edit: Edit | None = None
    """Makes the change in a replay. Without one, the gain is at most the cost."""
    factor: float | None = None
    """As in a `Finding`."""
    cures: Collection[Cost] = ()
    """The costs that go along with those of the topic."""
    on_host: bool = False
    """Whether it also explains the host time of the topic's lines and accounts."""
    gain_ns: int | None = None
    """In elapsed time, where the rule can tell it without a replay."""
    kept_share: float = 1
    """Of the cost, the part whose calls the timeline has kept."""
    limited: Callable[[int], int] = int
    """Takes off the gain what a limit forbids that no replay knows of."""


def call_ns(command: Command) -> int:
    """The host time in the call that enqueued it."""
    return (command.returned_ns or 0) - (command.called_ns or 0)


def own_ns(call: Call) -> int:
    """The time that it took. That of a wait is the part in which no command ran."""
    if isinstance(call, Command):
        return call.duration_ns
    ns = call.end_ns - call.start_ns
    for blame in call.blames if isinstance(call, Wait) else ():
        ns -= blame.wait_ns
    return ns


def faster(commands: Collection[Command], ns: int, factor: float = math.inf) -> Saving:
    """These commands, which took `ns` in the whole run, take less time or none."""
    known = factor if factor < math.inf else None
    cost_ns, kept_share = round(ns * (1 - 1 / factor)), sum(map(own_ns, commands)) / (ns or 1)
    return Saving(cost_ns, lambda r: r.run_faster(commands, factor), known, kept_share=kept_share)


def without(case: Case, calls: Sequence[Call], cost_ns: int | None = None) -> Saving:
    """These commands, builds and makings of objects go, with all that they bring about."""
    commands = [call for call in calls if isinstance(call, Command)]
    builds = [call for call in calls if isinstance(call, Wait)]
    made = {call for call in calls if isinstance(call, ObjectCall)} | _buffers_for(case, commands)
    objects = made.union(filter(None, map(case.release_of, made)))
    compiled, deferred = _first_launches(case, builds), _deferred_ns(case, made)
    if cost_ns is None:
        cost_ns = sum(map(own_ns, calls)) + sum(map(own_ns, objects.difference(calls)))
        cost_ns += sum(deferred.values()) + sum(launch.warmup_ns for launch in compiled)

    def edit(replay: Replay) -> None:
        _remove_commands(case, commands, replay)
        replay.remove_builds(builds, compiled)
        _remove_caching(case, builds, replay)
        for call in objects:
            replay.remove_work(call.track.thread, call.start_ns, call.end_ns)
        for command, ns in deferred.items():
            (replay.hasten if case.on_gpu else replay.speed_up)(command, ns)

    # A release alone leaves the making of such objects to other advice.
    cures = costs_of([*builds, *(call for call in made if call.made)])
    cut_ns = sum(own_ns(build) for build in builds if build.end_ns < case.since_ns)
    return Saving(cost_ns, edit, cures=cures, on_host=True, kept_share=1 - cut_ns / (cost_ns or 1))


def _remove_commands(case: Case, commands: list[Command], replay: Replay) -> None:
    """With the waits of those that block, and with their share of their lines' work."""
    waits = case.blocking_waits
    replay.remove(commands)
    replay.remove_waits([waits[command.id] for command in commands if command.id in waits])
    for where, gone in by_line(commands).items():
        if where and (line := case.lines.get(where)) and line.commands:
            # Samples take the calls that did not block for host work.
            calls_ns = sum(call_ns(command) for command in gone if command.id not in waits)
            replay.save_before(gone, max(line.work_ns * len(gone) / line.commands - calls_ns, 0))


def _remove_caching(case: Case, builds: list[Wait], replay: Replay) -> None:
    """These builds' share of their lines' work in pyopencl, as for its cache."""
    all_there = by_line(case.timeline.builds)
    for line, own in by_line(builds).items():
        in_pyopencl_ns = sum(part.host_ns for part in case.inside([line]) if part.pyopencl)
        each_ns = case.covered(in_pyopencl_ns) // len(all_there[line])
        for build in own:
            replay.remove_work(build.track.thread, build.end_ns, build.end_ns + each_ns)


def _first_launches(case: Case, builds: list[Wait]) -> list[Command]:
    """The launches in which the driver went on to compile these programs."""
    since = {build.program: build.start_ns for build in reversed(builds)}
    compiled = (c for c in case.commands if c.warmup_ns and c.program in since)
    return [c for c in compiled if (c.called_ns or 0) > since[c.program]] if builds else []


def _buffers_for(case: Case, commands: list[Command]) -> set[ObjectCall]:
    """The buffers that were made for one of these uploads alone, as by `to_device`."""
    writes = Counter(upload.buffers[:1] for upload in case.by_name.get(UPLOAD, ()))
    alone = {c.buffers[:1] for c in commands if c.name == UPLOAD and writes[c.buffers[:1]] == 1}
    return {buffer for buffer in case.made("buffer") if (buffer.number,) in alone}


def _deferred_ns(case: Case, objects: Collection[ObjectCall]) -> dict[Command, int]:
    """The cost of new buffers that drivers defer to the first command that uses each.

    It lengthens that command's call on a GPU, and its run on a CPU.
    """
    new = (call for call in objects if call.made and call.nbytes)
    fresh = {b.number: b.nbytes or 0 for b in new if case.on_gpu or not b.flags & COPY_HOST_PTR}
    found = {}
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
