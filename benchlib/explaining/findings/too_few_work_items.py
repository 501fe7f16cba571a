"""The launch, or each of its groups, is too small to fill the device."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

import attrs

from benchlib.explaining.case import Case
from benchlib.explaining.sample import WARP
from benchlib.explaining.setting import Setting
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.model.units import count

KIND = "too few work items"
ENOUGH_ITEMS, FULL_ITEMS, FULL_GROUPS = 512, 2_048, 32
"""For each compute unit of a GPU: what hides most latency, and the most that it can hold."""
LATENCY_NS = 4_000
"""Of any launch, which its copies share."""
LEAST_TURNS, LEAST_SPEEDUP = 32, 1.5


def suspect(case: Case) -> Iterator[Suspect]:
    setting, group = case.setting, prod(case.setting.group)
    if is_small(setting):
        yield from _small_launch(case)
    if setting.is_gpu and group < WARP and setting.items >= 8 * WARP * setting.compute_units:
        free = attrs.evolve(setting.choice, local_size=None)
        is_free = setting.choice.local_size and not any(a.space == "local" for a in case.accesses)
        yield Suspect(
            KIND,
            [case.kernel.tokens[case.kernel.main.function.span.start].line],
            f"Each group has {count(group, 'work item')}, where this device runs {WARP} in step",
            "Give a local size of 64 or more, and pad the global size to a multiple of it",
            [Experiment(free, must_agree=True, is_partial=lambda _: True)] if is_free else [],
        )


def is_small(setting: Setting) -> bool:
    if setting.is_gpu:
        return setting.items < ENOUGH_ITEMS * setting.compute_units
    return prod(setting.groups) < setting.compute_units


def _small_launch(case: Case) -> Iterator[Suspect]:
    setting, totals = case.setting, case.totals
    bodies = [each for each in case.anatomy.stretches.all if each.is_loop_body]
    long = [s for s in bodies if totals[s].runs and totals[s].runs >= LEAST_TURNS * totals[s].items]
    if not long:
        return
    body = max(long, key=lambda each: case.operations(each.decider))
    groups, turns = prod(setting.groups), totals[body].runs // totals[body].items
    change = "Split the loop over more work items, and combine their results"
    if setting.items >= WARP * setting.compute_units and groups < setting.compute_units:
        change = f"Use smaller groups. {change}" if setting.is_gpu else "Use smaller groups"
    yield Suspect(
        KIND,
        [body.decider.token.line] if body.decider else [],
        f"The launch has {count(setting.items, 'work item')} in {count(groups, 'group')}, for "
        f"{count(setting.compute_units, 'compute unit')}, and each takes {turns:,} turns in a loop",
        change,
        [_many_at_once(case)],
        LEAST_SPEEDUP,
    )


def _many_at_once(case: Case) -> Experiment:
    """Copies of the launch run side by side, which shows how much room the device has left."""
    setting, code, groups = case.setting, case.rewrite(), case.setting.groups
    copies = 2 * setting.compute_units
    if setting.is_gpu:
        room = min(FULL_ITEMS / setting.items, FULL_GROUPS / prod(groups))
        copies = max(int(room * setting.compute_units), 2)
    code.act_as(
        [f"get_group_id({axis}) % {count}" for axis, count in enumerate(groups)],
        [f"get_local_id({axis})" for axis in range(len(groups))],
    )
    first, *others = setting.choice.global_size
    is_wasteful = any(case.pattern(access).waste > 2 for access in case.busy("global"))
    has_more_to_gain = setting.is_gpu and (is_wasteful or prod(setting.group) < WARP)
    return Experiment(
        code.finished((first * copies, *others), fix_group=True),
        lambda _, own_ns: own_ns / copies + LATENCY_NS,
        is_partial=lambda speedup: has_more_to_gain or 2 * speedup > copies,
    )
