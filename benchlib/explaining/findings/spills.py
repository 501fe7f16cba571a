"""Private values that a GPU keeps in its global memory, and not in registers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from benchlib.explaining.case import Case
from benchlib.explaining.suspect import Suspect, listed
from benchlib.opencl_c.syntax import Node, constant

KIND = "spills"
LEAST_BYTES = 64
"""NVIDIA's own `sin` takes nearly as much, and seldom uses it."""


def suspect(case: Case) -> Iterator[Suspect]:
    """No experiment keeps the kernel's work and moves an array to registers, so it has no price."""
    if not case.setting.is_gpu or case.setting.private_bytes < LEAST_BYTES:
        return
    arrays, lines = Counter[Node](), Counter[int]()
    for node in case.kernel.nodes:
        if node.kind == "element" and node.parts[1:] and constant(node.parts[1]) is None:
            for storage in case.anatomy.ingredients.holding(node):
                if storage.type.kind in ("array", "struct") and not storage.type.space:
                    arrays[storage] += case.trace.runs(node)
                    lines[node.token.line] += case.trace.runs(node)
    shared = sum(case.totals[each].runs for each in case.accesses if each.space == "global")
    if arrays.total() and 2 * arrays.total() >= shared:
        busiest = [array for array, _ in arrays.most_common()]
        names = listed(array.token.text for array in busiest)
        yield Suspect(
            KIND,
            [busiest[0].token.line, *(line for line, runs in lines.most_common(3) if runs)],
            f"Each work item keeps {case.setting.private_bytes:,} bytes in slow memory instead of "
            f"registers, and indexes {names} {arrays.total() // case.setting.items:,} times",
            "Do without the array, make it smaller, or index it only in loops of a fixed length "
            "that the compiler can unroll",
        )
