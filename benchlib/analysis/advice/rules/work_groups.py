"""Work groups are far smaller than the device wants: as given, or as the global size forces."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import prod

from benchlib.analysis.advice import words
from benchlib.analysis.advice.case import (
    Case,
    lines_of,
)
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.analysis.advice.trial import Trial
from benchlib.model.account import Variant
from benchlib.model.advice import Evidence

PRECEDENCE = Precedence.FASTER
LEAST_ITEMS = 16_384
GOOD_SIZE = 256


def suggest(case: Case) -> Iterator[Suggestion]:
    for op in case.operations:
        small = [v for v in op.variants if _is_far_too_small(v, case.on_gpu)]
        if not small:
            continue
        worst, group = small[0], _group_size(small[0])
        launches = case.launches_as(op.name, small)
        lines = lines_of(launches or [op])
        good = min(GOOD_SIZE, worst.largest_group or GOOD_SIZE)
        factor, whole = good / group, worst.global_size or (1,)
        wanted = f"the device wants a multiple of {worst.preferred_multiple}"
        if worst.local_size:
            cause = f"runs in work groups of {words.sizes(worst.local_size)}, where {wanted}"
            change = f"Use a local size of {good} work items, or None"
        else:
            cause = (
                f"has the global size {words.sizes(whole)}, which allows only work groups of "
                f"{group}, where {wanted}"
            )
            side = round(good ** (1 / len(whole)) + 0.5 * (len(whole) > 2))
            side = side if len(whole) < 3 else 8
            padded = words.sizes(-(-size // side) * side for size in whole)
            change = f"Round it up to {padded}, and have the extra work items return at once"
        cost_ns = round(sum(variant.device_ns for variant in small) * (1 - 1 / factor))
        yield Suggestion(
            Finding(
                "work groups", op.name, cost_ns, sum(v.count for v in small), op.source, factor
            ),
            f"{op.name}{words.at(*lines)}{words.inside(launches)} {cause}",
            change,
            partial(Trial.run_faster, commands=launches, factor=factor),
            cures={("kernel", op.name)},
            evidence=Evidence("command", op.name),
            sources=lines,
        )


def _is_far_too_small(variant: Variant, on_gpu: bool) -> bool:
    """A CPU only has to fill its vectors, whatever multiple its driver prefers."""
    if not variant.preferred_multiple or prod(variant.global_size or (0,)) < LEAST_ITEMS:
        return False
    wanted = variant.preferred_multiple if on_gpu else min(variant.preferred_multiple, 8)
    return 4 * _group_size(variant) <= wanted


def _group_size(variant: Variant) -> int:
    """Given none, a driver takes divisors of the global size."""
    if variant.local_size:
        return prod(variant.local_size)
    largest = min(variant.largest_group or GOOD_SIZE, 1024)
    divisors = (
        next(part for part in range(largest, 0, -1) if size % part == 0)
        for size in variant.global_size or ()
    )
    return prod(divisors)
