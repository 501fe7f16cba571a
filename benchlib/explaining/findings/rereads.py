"""A group, or the whole launch, loads the same global memory many times over."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from benchlib.analysis.advisor.words import listed
from benchlib.explaining.case import Case
from benchlib.explaining.findings import accumulates_in_memory
from benchlib.explaining.findings.strided_access import LEAST_WASTE
from benchlib.explaining.redirecting import redirected
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.opencl_c.accesses import Access
from benchlib.tuning.launch import Choice

KIND = "rereads"
LEAST_REUSE, LEAST_LOADS = 4, 8
"""The second is for each work item."""
LEAST_SPEEDUP = 1.5
"""The experiment does away with the loads, where a fix only makes them fewer or cheaper."""


def suspect(case: Case) -> Iterator[Suspect]:
    steering = case.anatomy.steering
    sums = accumulates_in_memory.accesses(case)
    loads = [each for each in case.busy("global") if not each.stores and each not in sums]
    found = [a for a in loads if _reuse(case, a) >= LEAST_REUSE and a.node not in steering]
    if sum(map(case.repeats, found)) < LEAST_LOADS:
        return
    # A wasteful load is costly for that reason, which the experiment would remove as well.
    if case.setting.is_gpu and any(case.pattern(access).waste >= LEAST_WASTE for access in found):
        return
    outputs = "each work item compute several outputs from the values that it has loaded"
    tables = [access for access in case.busy("constant") if access.node not in steering]
    experiments, change = redirected(case, found + tables), f"Let {outputs}"
    is_shared = case.reuse(found[0]) >= LEAST_REUSE
    if not case.setting.is_gpu:
        change += ". Its sums then need not wait for each other, either"
        both = [Experiment(_reordered(each.choice), is_mixed=True) for each in experiments]
        apart = [*experiments, Experiment(_reordered(case.setting.choice))]
        experiments = [*(each._replace(is_partial=lambda _: True) for each in apart), *both]
    elif is_shared:
        names = listed(access.names for access in found)
        change = f"Load a tile of {names} into local memory once for each group, or let {outputs}"
    yield Suspect(
        KIND,
        [access.line for access in found],
        f"{'A group' if is_shared else 'The launch'} loads each value of "
        f"{listed(map(case.quoted, found))} about {_reuse(case, found[0]):,.0f} times",
        change,
        experiments,
        LEAST_SPEEDUP,
    )


def _reuse(case: Case, load: Access) -> float:
    """Within a group if that is much, and else at least so much in the whole launch."""
    if case.reuse(load) >= LEAST_REUSE or load.storages[1:]:
        return case.reuse(load)
    return case.totals[load].bytes / max(len(case.totals[load].extent), 1)


def _reordered(choice: Choice) -> Choice:
    """On a CPU the loads hide behind one long sum, unless the compiler may split that."""
    return attrs.evolve(choice, options=f"{choice.options} -cl-unsafe-math-optimizations")
