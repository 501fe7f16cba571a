"""A group loads the same global memory many times over."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from benchlib.explaining.case import Case
from benchlib.explaining.findings import accumulates_in_memory
from benchlib.explaining.findings.strided_access import LEAST_WASTE
from benchlib.explaining.redirecting import redirected
from benchlib.explaining.suspect import Experiment, Suspect, listed

KIND = "rereads"
LEAST_REUSE, LEAST_LOADS = 4, 8
"""The second is for each work item."""
LEAST_SPEEDUP = 1.5
"""The experiment does away with the loads, where a fix only makes them fewer or cheaper."""


def suspect(case: Case) -> Iterator[Suspect]:
    sums = accumulates_in_memory.accesses(case)
    loads = [each for each in case.busy("global") if not each.stores and each not in sums]
    steering = case.anatomy.in_addresses | case.anatomy.in_loop_conditions
    found = [
        each for each in loads if case.reuse(each) >= LEAST_REUSE and each.node not in steering
    ]
    if sum(map(case.repeats, found)) < LEAST_LOADS:
        return
    # A wasteful load is costly for that reason, which the experiment would remove as well.
    if case.setting.is_gpu and any(case.pattern(access).waste >= LEAST_WASTE for access in found):
        return
    outputs = "each work item compute several outputs from the values that it has loaded"
    experiments = redirected(case, found)
    if case.setting.is_gpu:
        names = listed(access.names for access in found)
        change = f"Load a tile of {names} into local memory once for each group, or let {outputs}"
    else:
        change = f"Let {outputs}. Its sums then need not wait for each other, either"
        experiments.append(_reordered(case))
        experiments = [each._replace(is_partial=lambda _: True) for each in experiments]
    yield Suspect(
        KIND,
        [access.line for access in found],
        f"A group loads each value of {listed(map(case.quoted, found))} about "
        f"{case.reuse(found[0]):,.0f} times",
        change,
        experiments,
        LEAST_SPEEDUP,
    )


def _reordered(case: Case) -> Experiment:
    """On a CPU the loads hide behind one long sum, unless the compiler may split that."""
    choice = case.setting.choice
    return Experiment(
        attrs.evolve(choice, options=f"{choice.options} -cl-unsafe-math-optimizations")
    )
