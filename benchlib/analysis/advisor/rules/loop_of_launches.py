"""An elementwise kernel is launched again and again on the same buffers, with nothing between."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from math import prod

from benchlib.analysis.advisor import safety, savings, topic
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.sums import grouped
from benchlib.model.timeline import Command

PRECEDENCE = Precedence.RESTRUCTURE
LEAST_IN_A_ROW = 10
STARTING_NS = 5_000
"""The part of a launch's time that a device takes to start it."""
CPU_RATE, GPU_RATE = 10, 300
"""Bytes of memory per ns, where that has not been measured."""


def suggest(case: Case) -> Iterator[Suggestion]:
    for runs in grouped(_runs(case), lambda run: (run[0].name, run[0].source)).values():
        launches = [launch for run in runs for launch in run]
        if len(launches) < LEAST_IN_A_ROW * len(runs):
            continue
        later = [launch for run in runs for launch in run[1:]]
        working_ns = [_working_ns(case, run[0], run[1:]) for run in runs]
        cost_ns = sum(map(savings.own_ns, later)) + sum(map(savings.call_ns, later))
        if not case.matters(cost_ns := cost_ns - sum(working_ns)):
            continue
        flow, buffers = case.flow, {buffer for run in runs for buffer in run[0].buffers}
        if not (all(map(flow.is_plain, buffers)) and all(map(flow.can_fuse, runs))):
            continue
        about = topic.of_calls(launches, launches[0].name)
        cause = f"{about.subject}{about.at} is launched {len(launches) // len(runs):,} times in a "
        cause += "row on the same buffers, and each work item keeps to its own elements"
        change = f"loop inside the kernel{safety.in_a_copy(case, launches)}"
        if any(launch.changed for launch in later):
            change += ", and pass the arguments that change in a buffer"
        gone = savings.without(case, later)
        saving = savings.Saving(cost_ns, partial(_loop, gone, runs, working_ns), on_host=True)
        yield Suggestion(about, cause, safety.provided(case, change, safety.LAST_BITS), saving)


def _runs(case: Case) -> Iterator[list[Command]]:
    """Launches in a row, of a kernel that updates its own elements."""
    names = {name for name, launches in case.by_name.items() if _updates(case, launches[0])}
    ends = [wait.start_ns for wait in case.timeline.waits]
    ends = sorted(ends + [marker.called_ns or 0 for marker in case.timeline.markers])

    def key(c: Command) -> object:
        launch = c.name, c.source, c.program, c.buffers, c.global_size, c.local_size, c.track
        return c.name in names and (launch, bisect_left(ends, c.called_ns or 0))

    return (list(run) for alike, run in groupby(case.commands if names else (), key) if alike)


def _updates(case: Case, launch: Command) -> bool:
    effects = case.effects(launch)
    return bool(effects and any(u.reads and u.writes and u.element_bytes for u in effects.uses))


def _working_ns(case: Case, first: Command, later: list[Command]) -> int:
    """The time of the later launches that went neither to starting nor to memory, and so stays."""
    effects, peaks = case.effects(first), case.device and case.device.peaks
    rate = peaks.memory_bytes / 1e9 if peaks else GPU_RATE if case.on_gpu else CPU_RATE
    each = sum(u.element_bytes * (u.reads + u.writes) for u in (effects.uses if effects else ()))
    saved_ns = STARTING_NS + round(each * prod(first.global_size or ()) / rate)
    return sum(max(launch.duration_ns - saved_ns, 0) for launch in later)


def _loop(gone: savings.Saving, runs: list[list[Command]], ns: list[int], replay: Replay) -> None:
    assert gone.edit
    gone.edit(replay)
    for run, working_ns in zip(runs, ns, strict=True):
        replay.speed_up(run[0], -working_ns)
