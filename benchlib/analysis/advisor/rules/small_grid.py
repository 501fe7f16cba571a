"""A kernel has work groups for half of the compute units at most, and nothing runs beside it."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.account import Operation, Variant
from benchlib.model.timeline import Command
from benchlib.model.units import share

PRECEDENCE = Precedence.FASTER
SHORTEST_KERNEL_NS = 100_000
"""A shorter one would gain nothing from a larger grid."""
WARP = 32
"""The least that a GPU's driver puts in a work group, where it may choose."""


def suggest(case: Case) -> Iterator[Suggestion]:
    device = case.device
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
            yield _suggestion(op, factors, case.launches_as(op.name, factors))


def _suggestion(
    op: Operation, factors: dict[Variant, float], launches: list[Command]
) -> Suggestion:
    cost_ns = round(sum(v.device_ns * (1 - 1 / factor) for v, factor in factors.items()))
    costliest, factor = next(iter(factors.items()))
    about = topic.of_operation(op, sum(variant.count for variant in factors), launches)
    may_regroup = all(v.local_size and v.effects and not v.effects.by_group for v in factors)
    return Suggestion(
        about,
        f"{op.name}{about.at} has the global size {words.sizes(costliest.global_size or ())}, "
        f"which makes work groups for {share(1, factor)} of the device's compute units",
        "Share the work among more work items" + ", or use smaller groups" * may_regroup,
        savings.Saving(cost_ns, lambda replay: replay.run_faster(launches), factor),
    )
