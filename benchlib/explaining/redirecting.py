"""Experiments that send accesses to addresses which cost as little as any can."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from benchlib.explaining.case import Case
from benchlib.explaining.instrumented import Instrumented
from benchlib.explaining.suspect import Experiment
from benchlib.opencl_c.accesses import Access

HEAVY_OPERATIONS = 16
"""For each access in a loop. With more, the loop's time is not that of its accesses."""

Index = Callable[[Instrumented, Access, int], str]
"""The element that an access goes to, given how many its storage has."""


def own_element(code: Instrumented, access: Access, elements: int) -> str:
    """Neighbours' elements lie side by side, and each stays in the cache."""
    if access.space == "constant":  # That is fast only where all read one address.
        return "0"
    if access.space == "local":
        return f"BL_IN_GROUP & {mask(elements)}"
    return "bl->item" if code.setting.items <= elements else f"bl->item & {mask(elements)}"


def mask(elements: int) -> int:
    return (1 << max(elements.bit_length() - 1, 0)) - 1


def redirected(case: Case, accesses: list[Access], index: Index = own_element) -> list[Experiment]:
    """None or one. Where the values steer a loop, other values could keep it from ending."""
    anatomy, code = case.anatomy, case.rewrite()
    safe = [each for each in accesses if not anatomy.steers(each, anatomy.in_loop_conditions)]
    free = [each for each in safe if not anatomy.steers(each, anatomy.in_addresses)]
    if not (moved := free if _is_most(case, free, safe) else safe):
        return []
    for access in moved:
        size, storage = case.totals[access].size, access.storages[0]
        room = case.anatomy.room(storage, case.setting) or len(case.totals[access].extent)
        address = f"{code.base(storage)} + {size} * (size_t)({index(code, access, room // size)})"
        keeps_work = index is own_element and _would_lose_work(case, access)
        code.redirect(access, partial(_moved, address, size, keeps_work))
    is_partial = not _is_most(case, moved, accesses)
    return [Experiment(code.finished(), is_partial=lambda _: is_partial, is_mixed=moved != free)]


def _is_most(case: Case, some: list[Access], accesses: list[Access]) -> bool:
    part, whole = (sum(case.totals[access].runs for access in each) for each in (some, accesses))
    return part >= 0.8 * whole


def _moved(address: str, size: int, keeps_work: bool, old: str) -> str:
    if keeps_work:
        return f"{address} + {size} * ((uint)(size_t)({old}) & bl->zero)"
    return f"((void)({old}), {address})"  # It may count a loop's turns, as `a[i++]` does.


def _would_lose_work(case: Case, access: Access) -> bool:
    """Given a fixed address, a compiler drops the work of finding the old one, and moves what
    follows from a load out of its loop. Hiding the address from it takes time of its own."""
    ingredients = case.anatomy.address_of(access)
    if any(other.node in ingredients for other in case.accesses):
        return True
    if (loop := case.kernel.loop_round(access.node)) is None:
        return False
    inside = case.kernel.reached_from(loop)
    runs = sum(case.totals[each].runs for each in case.accesses if each.node in inside)
    return access.stores or case.operations(loop) > HEAVY_OPERATIONS * runs
