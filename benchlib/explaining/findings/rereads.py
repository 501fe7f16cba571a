"""A group loads the same global memory many times over."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.explaining.case import Case
from benchlib.explaining.findings import accumulates_in_memory, strided_access
from benchlib.explaining.redirecting import redirected
from benchlib.explaining.suspect import Suspect, listed

KIND = "rereads"
LEAST_REUSE, LEAST_LOADS = 4, 8
"""The second is for each work item."""
LEAST_SPEEDUP = 1.5
"""The experiment does away with the loads, where a fix only makes them fewer or cheaper."""


def suspect(case: Case) -> Iterator[Suspect]:
    sums = accumulates_in_memory.accesses(case)
    loads = [each for each in case.busy("global") if not each.stores and each not in sums]
    found = [access for access in loads if case.reuse(access) >= LEAST_REUSE]
    if sum(map(case.repeats, found)) < LEAST_LOADS:
        return
    outputs = "let each work item compute several outputs from the values that it has loaded"
    names = listed(access.names for access in found)
    tile = f"Load a tile of {names} into local memory once for each group, or"
    # A wasteful load is dearer for that reason, which the experiment would remove as well.
    is_mixed = case.setting.is_gpu and any(
        case.pattern(access).waste >= strided_access.LEAST_WASTE for access in found
    )
    if not is_mixed:
        yield Suspect(
            KIND,
            [access.line for access in found],
            f"A group loads each value of {listed(map(case.quoted, found))} about "
            f"{case.reuse(found[0]):,.0f} times",
            f"{tile} {outputs}" if case.setting.is_gpu else outputs.capitalize(),
            redirected(case, found),
            LEAST_SPEEDUP,
        )
