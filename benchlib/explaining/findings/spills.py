"""A private array that is kept in memory, and not in registers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from benchlib.analysis.advisor.words import listed
from benchlib.explaining.case import Case
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.opencl_c.syntax import Node, constant

KIND = "spills"
LEAST_GPU_BYTES, LEAST_CPU_BYTES = 64, 256
"""NVIDIA's own `sin` takes nearly the first, and seldom uses it."""


def suspect(case: Case) -> Iterator[Suspect]:
    """No experiment keeps the kernel's work and moves an array to registers, so it has no price."""
    indexed = dict(_indexed(case))
    arrays, lines = Counter[Node](), Counter[int]()
    for node, array in indexed.items():
        arrays[array] += case.trace.runs(node)
        lines[node.token.line] += case.trace.runs(node)
    shared = sum(case.totals[each].runs for each in case.accesses if each.space == "global")
    is_gpu = case.setting.is_gpu
    size = case.setting.private_bytes if is_gpu else sum(array.type.size for array in arrays)
    least = LEAST_GPU_BYTES if is_gpu else LEAST_CPU_BYTES
    if not arrays or size < least or 2 * arrays.total() < shared:
        return
    # A CPU has them in its nearest cache, which often costs nothing.
    experiments = [] if is_gpu else list(_as_one_element(case, indexed))
    if is_gpu or experiments:
        busiest = [array for array, _ in arrays.most_common()]
        yield Suspect(
            KIND,
            [busiest[0].token.line, *(line for line, _ in lines.most_common(3))],
            f"Each work item keeps {size:,} bytes in memory instead of registers, and indexes "
            f"{listed(array.token.text for array in busiest)} "
            f"{arrays.total() // case.setting.items:,} times",
            "Do without the array, make it smaller, or index it only in loops of a fixed length "
            "that the compiler can unroll",
            experiments,
        )


def _indexed(case: Case) -> Iterator[tuple[Node, Node]]:
    """Each element of a private array whose index is no constant, with that array."""
    for node in filter(case.trace.runs, case.kernel.nodes):
        if node.kind == "element" and node.parts[1:] and constant(node.parts[1]) is None:
            for storage in case.anatomy.ingredients.holding(node):
                if storage.type.kind in ("array", "struct") and not storage.type.space:
                    yield node, storage


def _as_one_element(case: Case, indexed: dict[Node, Node]) -> Iterator[Experiment]:
    if case.anatomy.steering.isdisjoint(case.kernel.parents[node] for node in indexed):
        code = case.rewrite()
        for node in indexed:
            code.surround(node.parts[1], "((", ") & 0)")
        yield Experiment(code.finished(), is_mixed=True)
