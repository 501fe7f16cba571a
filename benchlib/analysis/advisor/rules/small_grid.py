"""A kernel has work groups for half of the compute units at most, and nothing runs beside it."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from benchlib.analysis import limits
from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.account import Operation, Variant
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import share

PRECEDENCE = Precedence.FASTER
SHORTEST_KERNEL_NS = 100_000
"""A shorter one would gain nothing from a larger grid."""
WARP = 32
"""The least that a GPU's driver puts in a work group, where it may choose."""


def suggest(case: Case) -> Iterator[Suggestion]:
    device = limits.sole_device(case.snapshot)
    if not (device and device.compute_units and device.sum_ns < 1.25 * (device.busy_ns or 0)):
        return
    for op in case.operations:
        factors = {}
        for variant in op.variants:
            size = prod(variant.local_size) if variant.local_size else WARP if device.gpu else 1
            groups = -(-prod(variant.global_size or (0,)) // size)
            costly = variant.device_ns >= SHORTEST_KERNEL_NS * variant.count
            if costly and 0 < 2 * groups <= device.compute_units:
                factors[variant] = device.compute_units / groups
        if factors:
            yield _suggestion(case, op, factors)


def _suggestion(case: Case, op: Operation, factors: dict[Variant, float]) -> Suggestion:
    cost_ns = round(sum(v.device_ns * (1 - 1 / factor) for v, factor in factors.items()))
    costliest, factor = next(iter(factors.items()))
    launches = case.launches_as(op.name, factors)
    lines = lines_of(launches or [op])
    return Suggestion(
        Finding("small grid", op.name, cost_ns, sum(v.count for v in factors), op.source, factor),
        f"{op.name}{words.at(*lines)}{words.inside(launches)} has "
        f"the global size {words.sizes(costliest.global_size or ())}, which makes work groups for "
        f"{share(1, factor)} of the device's compute units",
        "Share the work among more work items, or use smaller groups",
        lambda replay: replay.run_faster(launches),
        cures={("kernel", op.name)},
        evidence=Evidence("command", op.name),
        sources=lines,
    )
