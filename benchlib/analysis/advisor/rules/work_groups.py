"""Work groups are far smaller than the device wants: as given, or as the global size forces."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.account import Operation, Variant
from benchlib.model.sums import grouped
from benchlib.runtime.portable import command_line

PRECEDENCE = Precedence.FASTER
LEAST_ITEMS = 16_384
GOOD_SIZE = 256
_SHAPES: dict[int, tuple[int, ...]] = {1: (256,), 2: (16, 16), 3: (16, 4, 4)}
_WITH_TRUE_SIZE = {
    "get_global_size": "pass the true size in place of get_global_size",
    "get_global_linear_id": "work out get_global_linear_id from the true size",
}


def suggest(case: Case) -> Iterator[Suggestion]:
    for op in case.operations:
        small = [v for v in op.variants if _is_far_too_small(v, case.on_gpu)]
        for alike in grouped(small, lambda variant: variant.local_size).values():
            yield _suggestion(case, op, alike)


def _suggestion(case: Case, op: Operation, variants: list[Variant]) -> Suggestion:
    worst, launches = variants[0], case.launches_as(op.name, variants)
    whole = worst.global_size or (1,)
    good = _SHAPES[len(whole)]
    while prod(good) > (worst.largest_group or GOOD_SIZE):
        good = (good[0] // 2, *good[1:]) if good[0] > 1 else (1,) * len(good)
    if worst.local_size:
        cause = f"runs in work groups of {words.sizes(worst.local_size)}"
    else:
        cause = f"has the global size {words.sizes(whole)}, which allows only work groups of "
        cause += str(_group_size(worst))

    about = topic.of_operation(op, sum(variant.count for variant in variants), launches)
    cause = f"{op.name}{about.at} {cause}, where the device wants a multiple of "
    factor = max(prod(good) / _group_size(worst), 1)
    saving = savings.faster(launches, sum(variant.device_ns for variant in variants), factor)
    lines = {launch.source for launch in launches}
    there = {c.local_size for c in case.by_name.get(op.name, ()) if c.source in lines}
    saw_all = case.flow.is_complete and not case.flow.begins_late
    change = _change(op, {worst.local_size, *there}, good, saw_all)
    return Suggestion(about, f"{cause}{worst.preferred_multiple}", change, saving)


def _change(
    op: Operation, local_sizes: set[tuple[int, ...] | None], good: tuple[int, ...], saw_all: bool
) -> str:
    """It has to suit every launch that has these local sizes, and those whose sizes are unknown."""
    alike = [v for v in op.variants if v.local_size in local_sizes or not v.global_size]
    effects = [variant.effects for variant in alike if variant.global_size]
    if not all(effects):
        return f"Try larger ones with `benchlib tune --kernel {command_line([op.name])}`"
    if any(each and each.by_group for each in effects):
        memory = any(each and each.local_memory for each in effects)
        return f"Adapt its use of {'local memory' if memory else 'its group'} to larger groups"
    sizes = {variant.global_size or () for variant in alike} | (set() if saw_all else {()})
    padded = {tuple(-(-n // side) * side for n, side in zip(s, good, strict=False)) for s in sizes}
    steps = [f"Use the local size {words.sizes(good)}"]
    if any(len(size) != len(good) for size in sizes if size):
        steps[0] += f" in {len(good)} dimensions"
    if padded != sizes or () in sizes:
        target = words.sizes(padded.pop()) if len(sizes) == 1 else "a multiple of that"
        steps.append(f"pad {'the' if len(sizes) == 1 else 'each'} global size to {target}")
        steps.append("have the extra work items return at once")
        asked = {name for each in effects if each for name in each.by_size}
        steps += (step for name, step in _WITH_TRUE_SIZE.items() if name in asked)
    return words.listed(steps, len(steps))


def _is_far_too_small(variant: Variant, on_gpu: bool) -> bool:
    """Whether its groups are a quarter of the wanted size. A CPU need only fill its vectors."""
    if not variant.preferred_multiple or prod(variant.global_size or (0,)) < LEAST_ITEMS:
        return False
    wanted = variant.preferred_multiple if on_gpu else min(variant.preferred_multiple, 8)
    return 4 * _group_size(variant) <= wanted


def _group_size(variant: Variant) -> int:
    """The work items in a group. Given no local size, a driver takes divisors of the global one."""
    if variant.local_size:
        return prod(variant.local_size)
    largest = min(variant.largest_group or GOOD_SIZE, 1024)
    divisors = (
        next(part for part in range(largest, 0, -1) if size % part == 0)
        for size in variant.global_size or ()
    )
    return prod(divisors)
