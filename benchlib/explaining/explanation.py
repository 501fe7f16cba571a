"""Explains a launch: traces it, looks for suspects, and prices them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchlib.explaining import limit
from benchlib.explaining.case import Case
from benchlib.explaining.examiner import Examiner, Refusal
from benchlib.explaining.findings import (
    accumulates_in_memory,
    at_the_limit,
    contended_atomics,
    costly_math,
    divergence,
    idle_work_items,
    image_reads,
    needless_barrier,
    out_of_bounds,
    race,
    rereads,
    scattered_access,
    spills,
    strided_access,
    too_few_work_items,
)
from benchlib.explaining.functions import costly_functions
from benchlib.explaining.lines import Line, lines_of
from benchlib.explaining.pricing import Prices
from benchlib.explaining.roofline import Roofline, roofline
from benchlib.explaining.setting import Setting
from benchlib.explaining.suspect import Finding, Suspect
from benchlib.tuning.differences import ROUNDING, Difference
from benchlib.tuning.launch import Launch
from benchlib.tuning.trials import Baseline

LEAST_MOVED_BYTES = 1 << 20
"""The time of fewer is a launch's latency, and no limit of memory."""

_SUSPECTING = (
    strided_access,
    scattered_access,
    rereads,
    accumulates_in_memory,
    contended_atomics,
    idle_work_items,
    divergence,
    too_few_work_items,
    costly_math,
    needless_barrier,
    image_reads,
    spills,
)


class Explanation(NamedTuple):
    launch: Launch
    setting: Setting
    baseline: Baseline
    duration_ns: float
    moved_bytes: int
    """That it must move at least. If it was not traced, all its buffers."""
    limit_ns: float | None
    """What moving only those takes."""
    findings: list[Finding]
    lines: Sequence[Line] = ()
    functions: tuple[str, float] | None = None
    """The costly ones that it calls, and their share of its time."""
    traced_difference: Difference | None = None
    """Of the traced results, from rounding or a fault."""
    refusal: str | None = None
    """Why it was not traced."""
    roofline: Roofline | None = None
    fetched_by_axis: tuple[int, ...] = ()
    """For each axis, about how many bytes a GPU would fetch if that were axis 0."""
    suspected: tuple[str, ...] = ()
    """The kinds that were seen, whatever their experiments gained."""


def explain(folder: Path, *, edited: bool = True) -> Explanation:
    """It raises `Failure` if the kernel itself cannot run."""
    with Examiner(folder, edited) as examiner:
        return explained(examiner)


def explained(examiner: Examiner) -> Explanation:
    setting = examiner.setting()
    try:
        return _traced(examiner, *examiner.trace(setting))
    except Refusal as refusal:
        return _untraced(examiner, setting, str(refusal))


def _traced(examiner: Examiner, case: Case, difference: Difference | None) -> Explanation:
    races = list(race.find(case))
    is_excused = races or any(case.trace.strays(each).items for each in case.busy("local"))
    if difference and difference.relative > ROUNDING and not is_excused:
        raise Refusal(f"its results change when it is traced: {difference}")

    suspects, moved, functions = suspects_of(case), limit.footprint(case), costly_functions(case)
    experiments = [each for suspect in suspects for each in suspect.experiments]
    experiments += [functions.experiment] if functions else []
    prices = Prices(examiner, case.setting.choice, limit.movers(moved, case.setting), experiments)
    has_bytes = moved.size > 0 and not case.busy("image")
    limit_ns = prices.limit_ns if has_bytes and moved.size >= LEAST_MOVED_BYTES else None
    near = list(at_the_limit.find(case, (limit_ns or 0) / prices.original_ns))
    return Explanation(
        examiner.launch,
        case.setting,
        examiner.baseline,
        prices.original_ns,
        moved.size,
        limit_ns,
        [*out_of_bounds.find(case), *races, *(near or prices.findings(suspects))],
        lines_of(case),
        functions and (functions.names, 1 - 1 / prices.gain(functions.experiment)),
        difference,
        roofline=roofline(examiner, case, prices.limit_ns if has_bytes else None),
        fetched_by_axis=strided_access.fetched_by_axis(case),
        suspected=tuple(dict.fromkeys(each.kind for each in suspects)),
    )


def suspects_of(case: Case) -> list[Suspect]:
    return [each for kind in _SUSPECTING for each in kind.suspect(case)]


def _untraced(examiner: Examiner, setting: Setting, refusal: str) -> Explanation:
    """What can be said from outside."""
    baseline, moved = examiner.baseline, limit.all_buffers(setting)
    prices = Prices(examiner, setting.choice, limit.movers(moved, setting), [])
    findings = []
    if baseline.overrun:
        findings.append(
            Finding(out_of_bounds.KIND, [], f"The kernel is wrong: {baseline.overrun}.")
        )
    if too_few_work_items.is_small(setting):
        text = f"The launch is too small for the device's {setting.compute_units} compute units."
        findings.append(Finding(too_few_work_items.KIND, [], text))
    return Explanation(
        examiner.launch,
        setting,
        baseline,
        prices.original_ns,
        moved.size,
        prices.limit_ns if moved.size >= LEAST_MOVED_BYTES else None,
        findings,
        refusal=refusal,
    )
