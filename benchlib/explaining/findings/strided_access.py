"""Accesses that step over memory, and so use little of what is fetched.

A GPU wants neighbouring work items side by side. So does a CPU, unless each runs a loop: then
it depends on whether the driver puts neighbours into one vector, which an experiment shows.
"""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor.words import listed
from benchlib.explaining.case import Case
from benchlib.explaining.instrumented import Instrumented
from benchlib.explaining.redirecting import mask, redirected
from benchlib.explaining.suspect import Suspect
from benchlib.opencl_c.accesses import Access

KIND = "strided access"
LINE_BYTES = 64
"""Of a CPU's cache."""
LEAST_WASTE, LEAST_BANK_CONFLICTS = 1.9, 3.5
LEAST_TURNS = 8


def suspect(case: Case) -> Iterator[Suspect]:
    yield from _on_a_gpu(case) if case.setting.is_gpu else _on_a_cpu(case)


def is_ordered(case: Case, access: Access) -> bool:
    pattern = case.pattern(access)
    is_walking = _loops(case, access) and _is_short(case, access, pattern.along)
    return is_walking or any(stride is not None for stride in (pattern.across, *pattern.by_axis))


def fetched_by_axis(case: Case) -> tuple[int, ...]:
    def fetched(access: Access, axis: int) -> int:
        stride = case.pattern(access).by_axis[axis]
        return case.totals[access].runs * min(
            LINE_BYTES if stride is None else abs(stride), LINE_BYTES
        )

    axes = range(len(case.setting.group))
    return tuple(sum(fetched(access, axis) for access in case.busy("global")) for axis in axes)


def _on_a_gpu(case: Case) -> Iterator[Suspect]:
    wasteful = (each for each in case.busy("global") if case.pattern(each).waste >= LEAST_WASTE)
    if found := [access for access in wasteful if is_ordered(case, access)]:
        found.sort(key=lambda each: -case.totals[each].bytes * case.pattern(each).waste)
        waste = f", and fetch {case.pattern(found[0]).waste:.0f} times the memory that they use"
        evidence, change = _between_neighbours(case, found) + waste, _for_neighbours(case, found[0])
        yield Suspect(KIND, [a.line for a in found], evidence, change, redirected(case, found))

    if found := [a for a in case.busy("local") if case.pattern(a).waste >= LEAST_BANK_CONFLICTS]:
        turns = (
            f", so that {case.pattern(found[0]).waste:.0f} take turns at one bank of local memory"
        )
        change = f"Pad each row of {found[0].names} by one element, or swap its indices"
        evidence = _between_neighbours(case, found) + turns
        yield Suspect(KIND, [a.line for a in found], evidence, change, redirected(case, found))


def _on_a_cpu(case: Case) -> Iterator[Suspect]:
    busy = case.busy("global")
    looping = [access for access in busy if _loops(case, access)]
    if found := [a for a in looping if abs(case.pattern(a).along or 0) >= LINE_BYTES]:
        first = found[0]
        evidence = (
            f"Each turn of the loop moves {listed(map(case.quoted, found))} on by "
            f"{abs(case.pattern(first).along or 0):,} bytes, to another line of the cache"
        )
        change = (
            f"Store {first.names} transposed, or order the loops so that the innermost one "
            "goes from one element to the next"
        )
        if _takes_turns(case, first):
            change = "Give each work item consecutive elements, or launch one for each element"
        experiments = redirected(case, found, _along_a_row)
        yield Suspect(KIND, [a.line for a in found], evidence, change, experiments)

    apart = [access for access in busy if abs(case.pattern(access).across or 0) >= LINE_BYTES]
    single = [a for a in apart if not _loops(case, a) and not _fills_its_lines(case, a)]
    for found in filter(None, (single, [access for access in apart if access in looping])):
        evidence = f"{_between_neighbours(case, found)}, each in another line of the cache"
        experiments = redirected(case, found, *([] if found is single else [_down_a_column]))
        change = _for_neighbours(case, found[0])
        yield Suspect(KIND, [a.line for a in found], evidence, change, experiments)


def _loops(case: Case, access: Access) -> bool:
    return case.repeats(access) >= LEAST_TURNS and bool(case.kernel.loop_round(access.node))


def _takes_turns(case: Case, access: Access) -> bool:
    """Whether its loop steps by the number of work items, as is usual for a GPU."""
    steps = (each for each in case.anatomy.address_of(access) if each.kind == "assignment")
    sizes = {*case.kernel.builtin_calls("get_(global|local)_size")}
    return any(sizes & case.anatomy.ingredients.of(step.parts[1]) for step in steps)


def _is_short(case: Case, access: Access, stride: int | None) -> bool:
    return 0 < abs(stride or 0) <= max(2 * case.totals[access].size, 16)


def _fills_its_lines(case: Case, access: Access) -> bool:
    """Whether a work item's other accesses use up what lies between it and its neighbour."""
    alike = (each for each in case.accesses if each.storages == access.storages)
    own_bytes = sum(case.totals[each].size * case.repeats(each) for each in alike)
    return 2 * own_bytes >= abs(case.pattern(access).across or 0)


def _turn(code: Instrumented, access: Access) -> str:
    code.fields.append(f"uint {(name := f'turn{code.anatomy.accesses.index(access)}')};")
    return f"bl->{name}++"


def _along_a_row(code: Instrumented, access: Access, elements: int) -> str:
    return f"(bl->item * 1040 + {_turn(code, access)}) & {mask(min(elements, 1 << 14))}"


def _down_a_column(code: Instrumented, access: Access, elements: int) -> str:
    width = min(code.setting.choice.global_size[0], elements)
    column = "get_global_id(0) - get_global_offset(0)"
    column = column if width < elements else f"({column}) & {mask(elements)}"
    return f"({column}) + {width}UL * ({_turn(code, access)} & {mask(elements // width)})"


def _between_neighbours(case: Case, found: list[Access]) -> str:
    pattern, size = case.pattern(found[0]), case.totals[found[0]].size
    verb = "read" if found[0].loads else "write"
    others = f", as at {listed(map(case.quoted, found[1:]), 2)}" if found[1:] else ""
    stride = abs(pattern.across or 0)
    apart = f"{stride:,} bytes apart" if stride > size else "in separate pieces"
    return f"Neighbouring work items {verb} {case.quoted(found[0])} {apart}{others}"


def _for_neighbours(case: Case, access: Access) -> str:
    pattern, group = case.pattern(access), case.setting.group
    short = [d for d, stride in enumerate(pattern.by_axis) if _is_short(case, access, stride)]
    short = short or [axis for axis, stride in enumerate(pattern.by_axis) if axis and stride == 0]
    if short == [0] and group[0] < 16:
        return f"Make the groups at least 32 wide on axis 0, where they now have {group[0]}"
    if short and short[0]:
        return _for_axes(case, access, short[0])
    if access.node.kind == "member" and not access.is_component:
        return f"Give each member of {access.names} an array of its own"
    change = f"Store {access.names} in another order, with the elements of neighbours side by side"
    if _loops(case, access) and case.setting.is_gpu:
        return (
            f"{change}, or let neighbouring work items share the loop, and take turns at elements"
        )
    return change


def _for_axes(case: Case, access: Access, axis: int) -> str:
    """Along `axis`, the access has no stride to speak of."""
    for other in case.busy("global"):
        first, then = (case.pattern(other).by_axis[each] for each in (0, axis))
        would_suffer = _is_short(case, other, first) and abs(then or 0) >= LINE_BYTES
        if would_suffer and case.repeats(other) >= case.repeats(access):
            return (
                f"Swapping the axes would do the same to {case.quoted(other)}. So use groups "
                "that are about square, or pass the values through a tile in local memory"
            )
    name, whole = case.anatomy.name_of_axis, case.setting.choice.global_size
    sizes = ", and swap their global sizes" if whole[0] != whole[axis] else ""
    return f"Let axis 0 run over {name(axis)}, and axis {axis} over {name(0)}{sizes}"
