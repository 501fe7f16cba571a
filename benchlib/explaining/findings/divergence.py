"""Neighbouring work items take other branches or numbers of turns, and wait for each other."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from benchlib.explaining.case import Case
from benchlib.explaining.lanes import LOW_USE
from benchlib.explaining.sample import WARP
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.model.units import share

KIND = "divergence"
LEAST_SPEEDUP = 1.25
"""The experiment also makes a warp's accesses cheaper."""


def suspect(case: Case) -> Iterator[Suspect]:
    use, causes, is_idling = case.lanes
    deciders = [cause.decider for cause in causes if cause.decider]
    if use >= LOW_USE or is_idling or not deciders:
        return
    if causes[0].is_loop_body:
        what = "take different numbers of turns in the loop"
        change = "Sort the work so that neighbours take about as many, or split the long ones"
    else:
        what = "go different ways"
        change = "Group the work so that neighbours go the same way, or launch each case apart"
    yield Suspect(
        KIND,
        [decider.token.line for decider in deciders],
        f"Neighbouring work items {what} at {case.kernel.condition(deciders[0])}. "
        f"Where {WARP} run in step, each waits for {share(1 - use, 1)} of the time",
        change,
        [in_step(case)],
        LEAST_SPEEDUP,
    )


def in_step(case: Case) -> Experiment:
    """All of a warp act as one of them, chosen by chance. So none waits, for equal work."""
    code, group = case.rewrite(), case.setting.group
    lane = f"(uint)(bl->item / {WARP}) * 2654435761u >> 27"
    code.at_start.append(
        f"uint bl_other = ((uint)BL_IN_GROUP / {WARP} * {WARP} + ({lane})) % {prod(group)};"
    )
    code.act_as(
        [f"get_group_id({axis})" for axis in range(len(group))],
        [f"bl_other / {prod(group[:axis])} % {side}" for axis, side in enumerate(group)],
    )
    use = case.lanes.use

    def fixed_ns(original_ns: float, own_ns: float) -> float:
        """Any more than twice what the waiting explains comes from the accesses."""
        return max(own_ns, original_ns * use / 2)

    return Experiment(code.finished(fix_group=True), fixed_ns)
