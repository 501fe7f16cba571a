"""Explains a launch: traces it, looks for suspects, and prices them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchlib.explaining import limit
from benchlib.explaining.anatomy import Anatomy
from benchlib.explaining.case import Case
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
from benchlib.explaining.sample import Sample
from benchlib.explaining.setting import Setting
from benchlib.explaining.suspect import Finding, Suspect
from benchlib.explaining.trace import Trace
from benchlib.explaining.tracing import Layout, traced
from benchlib.hardware.isolated import Failure
from benchlib.opencl_c.kernel import Kernel
from benchlib.opencl_c.preprocessor import reading
from benchlib.opencl_c.tokens import Unreadable
from benchlib.tuning.differences import ROUNDING, Difference
from benchlib.tuning.launch import KERNEL, Launch, is_edited
from benchlib.tuning.replayer import Replayer
from benchlib.tuning.trials import Baseline

PATIENCE_S = 10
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


class Refusal(Exception):
    """A kernel cannot be traced, or its trace cannot be trusted."""


class Examiner(Replayer):
    WORKER = "benchlib.explaining.worker"

    def __init__(self, folder: Path, edited: bool) -> None:
        super().__init__(folder, PATIENCE_S)
        if edited and is_edited(folder, self.launch):
            self.main = self.input = self.main._replace(reference=self.launch.as_edited)

    def setting(self) -> Setting:
        setting: Setting = self.ask("setting", self.launch.global_offset)
        return setting


def explain(folder: Path, *, edited: bool = True) -> Explanation:
    """It raises `Failure` if the kernel itself cannot run."""
    with Examiner(folder, edited) as replayer:
        setting = replayer.setting()
        try:
            case, difference = trace(replayer, setting)
            faults = [*out_of_bounds.find(case), *race.find(case)]
            if difference and difference.relative > ROUNDING and not faults:
                raise Refusal(f"its results change when it is traced: {difference}")
        except Refusal as refusal:
            return _untraced(replayer, setting, str(refusal))
        suspects = suspects_of(case)
        moved, functions = limit.footprint(case), costly_functions(case)
        experiments = [each for suspect in suspects for each in suspect.experiments]
        experiments += [functions.experiment] if functions else []
        prices = Prices(replayer, setting.choice, limit.mover(moved, setting), experiments)

    has_limit = moved.size >= LEAST_MOVED_BYTES and not case.busy("image")
    limit_ns = prices.mover_ns if has_limit else None
    near = list(at_the_limit.find(case, (limit_ns or 0) / prices.original_ns))
    return Explanation(
        replayer.launch,
        setting,
        replayer.baseline,
        prices.original_ns,
        moved.size,
        limit_ns,
        [*faults, *(near or prices.findings(suspects))],
        lines_of(case),
        functions and (functions.names, 1 - 1 / prices.gain(functions.experiment)),
        difference,
    )


def trace(replayer: Replayer, setting: Setting) -> tuple[Case, Difference | None]:
    if not setting.source:
        raise Refusal("OpenCL was given only a binary")
    try:
        tokens = reading(setting.source, KERNEL, setting.options, partial(replayer.ask, "judge"))
        anatomy, sample = Anatomy(Kernel(tokens, replayer.launch.name)), Sample(setting)
        layout = Layout(anatomy, sample)
        choice = traced(anatomy, setting, sample, layout)
        scratch, difference = replayer.ask("trace", choice, replayer.baseline.duration_ns)
    except Unreadable as error:
        raise Refusal(f"its source cannot be followed: {error}") from None
    except RecursionError:
        raise Refusal("its source is nested too deeply to be followed") from None
    except Failure as failure:
        errors = re.findall(r"error: (.*)", str(failure))
        cause = errors[0] if errors else " ".join(str(failure).split())
        raise Refusal(f"its traced form fails on this driver: {cause}") from None
    found = Trace(anatomy, setting, sample, layout, scratch)
    for misfit in found.misfits():
        raise Refusal(f"the counts of its traced form do not fit each other: {misfit}")
    return Case(anatomy, setting, found), difference


def suspects_of(case: Case) -> list[Suspect]:
    return [each for kind in _SUSPECTING for each in kind.suspect(case)]


def _untraced(replayer: Replayer, setting: Setting, refusal: str) -> Explanation:
    """What can be said from outside."""
    baseline, moved = replayer.baseline, limit.all_buffers(setting)
    prices = Prices(replayer, setting.choice, limit.mover(moved, setting), [])
    findings = []
    if baseline.overrun:
        findings.append(
            Finding(out_of_bounds.KIND, [], f"The kernel is wrong: {baseline.overrun}.")
        )
    if too_few_work_items.is_small(setting):
        text = f"The launch is too small for the device's {setting.compute_units} compute units."
        findings.append(Finding(too_few_work_items.KIND, [], text))
    limit_ns = prices.mover_ns if moved.size >= LEAST_MOVED_BYTES else None
    figures = prices.original_ns, moved.size, limit_ns, findings
    return Explanation(replayer.launch, setting, baseline, *figures, refusal=refusal)
