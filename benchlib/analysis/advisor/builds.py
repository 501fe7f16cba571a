"""What it is worth to leave builds out, for the rules that would."""

from __future__ import annotations

from collections.abc import Collection

from benchlib.analysis.advisor.case import Case, Cost, grouped, line_of, lines_of
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.timeline import Command, Wait


def _first_launches(case: Case, builds: Collection[Wait]) -> list[Command]:
    """The launches in which the driver went on to compile these programs."""
    since: dict[str | None, int] = {}
    for build in builds:
        since.setdefault(build.program, build.start_ns)
    compiled = (c for c in case.commands if c.warmup_ns and c.program in since)
    return [c for c in compiled if (c.called_ns or 0) > since[c.program]]


def building_ns(case: Case, builds: Collection[Wait]) -> int:
    at_launch_ns = sum(launch.warmup_ns for launch in _first_launches(case, builds))
    return at_launch_ns + sum(build.end_ns - build.start_ns for build in builds)


def without_builds(case: Case, builds: Collection[Wait], replay: Replay) -> None:
    """Remove these builds, and their share of their lines' work, as in pyopencl's cache."""
    replay.remove_builds(builds)
    for launch in _first_launches(case, builds):
        replay.speed_up(launch, launch.warmup_ns)
    for line, own in grouped(builds, line_of).items():
        all_there = sum(line_of(build) == line for build in case.timeline.builds)
        each_ns = case.sampled_ns([line], in_pyopencl=True) // all_there
        for build in own:
            replay.remove_work(build.track.thread, build.end_ns, build.end_ns + each_ns)


def builds_cured(builds: Collection[Wait]) -> set[Cost]:
    return {("builds", line) for line in lines_of(builds)}
