"""A barrier that orders nothing: no work item waits there for another's store."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.explaining.anatomy import BARRIER
from benchlib.explaining.case import Case
from benchlib.explaining.findings.race import shared_addresses
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.opencl_c.syntax import Node

KIND = "needless barrier"

_FULL = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"


def suspect(case: Case) -> Iterator[Suspect]:
    barriers = list(filter(case.trace.runs, case.kernel.builtin_calls(BARRIER)))
    if not barriers:
        return
    shared = {
        storage
        for events in shared_addresses(case)
        if any(event.access.stores for event in events)
        for event in events
        for storage in event.access.storages
    }
    for access in case.anatomy.accesses:  # These are there to be shared, whatever a sample shows.
        shared.update(access.storages if access.is_atomic or access.space == "local" else ())
    if shared:
        barriers = [each for each in barriers if _guards_no_store(case, each, shared)]
        evidence = "Nothing in the loop round this barrier stores to memory that work items share"
        change = "Take it out of the loop: one before the loop and one after it order as much"
    else:
        evidence = (
            "No work item of the sample touches memory that another writes, so no barrier is needed"
        )
        change = "Remove it, if that holds for any data"
    if barriers:
        code = case.rewrite()
        for barrier in barriers:
            code.replace(barrier, "((void)0)")
            if shared and (loop := case.kernel.loop_round(barrier)):
                whole = case.kernel.parents[loop] if loop.token.text == "for" else loop
                code.surround(whole, f"{{ {_FULL};", f"{_FULL}; }}")
        barriers.sort(key=case.trace.runs, reverse=True)
        experiment = Experiment(code.finished(), must_agree=True)
        yield Suspect(KIND, [each.token.line for each in barriers], evidence, change, [experiment])


def _guards_no_store(case: Case, barrier: Node, shared: set[Node]) -> bool:
    if (loop := case.kernel.loop_round(barrier)) is None:
        return False
    inside = case.kernel.reached_from(loop)
    stores = (each for each in case.anatomy.accesses if each.stores and each.node in inside)
    return not any(shared.intersection(access.storages) for access in stores)
