"""A loop stores to the same global address again and again."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor.words import listed
from benchlib.explaining.anatomy import SYNCHRONISING
from benchlib.explaining.case import Case
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.opencl_c.accesses import Access

KIND = "accumulates in memory"
LEAST_TURNS = 4


def accesses(case: Case) -> list[Access]:
    """Such stores, and the loads that are spelled as one of them is."""
    busy = [access for access in case.busy("global") if access.is_place]
    spellings = {
        case.kernel.spelling(access.operand)
        for access in busy
        if access.stores and case.repeats(access) >= LEAST_TURNS and case.pattern(access).along == 0
    }
    return [access for access in busy if case.kernel.spelling(access.operand) in spellings]


def suspect(case: Case) -> Iterator[Suspect]:
    found = accesses(case)
    stores = [access for access in found if access.stores]
    if stores and not any(_is_read_meanwhile(case, access) for access in stores):
        yield Suspect(
            KIND,
            [access.line for access in stores],
            f"Turn after turn, a loop stores to the same {listed(map(case.quoted, stores))}. The "
            "compiler cannot tell that no other pointer reads it",
            "Keep the value in a private variable, and store it once after the loop",
            list(_kept_private(case, found)),
        )


def _is_read_meanwhile(case: Case, store: Access) -> bool:
    """As another parameter may, or other work items after a barrier in its loop."""
    given = zip(case.anatomy.ingredients.parameters, case.setting.arguments, strict=False)
    if any(argument.is_shared for storage, argument in given if storage in store.storages):
        return True
    loop, barriers = case.kernel.loop_round(store.node), case.kernel.builtin_calls(SYNCHRONISING)
    return loop is None or not case.kernel.reached_from(loop).isdisjoint(barriers)


def _kept_private(case: Case, found: list[Access]) -> Iterator[Experiment]:
    steering = case.anatomy.steering
    if any(not each.operand.type.name or case.anatomy.steers(each, steering) for each in found):
        return
    code, numbers = case.rewrite(), dict[str, int]()
    for access in found:
        spelling, type = case.kernel.spelling(access.operand), access.operand.type.name
        if spelling not in numbers:
            at = numbers[spelling] = len(numbers)
            code.fields.append(f"{type} kept{at}; global {type} *home{at};")
            code.at_end.append(f"if (bl->home{at}) *bl->home{at} = bl->kept{at};")
        at = numbers[spelling]
        before = f"(*(bl->home{at} = (global {type} *)&("
        code.surround(access.operand, before, f"), &bl->kept{at}))")
    yield Experiment(code.finished())
