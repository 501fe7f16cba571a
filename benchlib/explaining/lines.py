"""A traced launch's figures for each line of its source."""

from __future__ import annotations

from collections import Counter, defaultdict
from operator import attrgetter

import attrs

from benchlib.explaining.case import Case
from benchlib.explaining.stretches import operations_of
from benchlib.explaining.trace import Total
from benchlib.opencl_c.accesses import Access
from benchlib.opencl_c.kernel import is_loop


@attrs.frozen
class Line:
    line: int
    runs: int
    work_items: int
    """That ran it."""
    operations: int
    """A rough measure of its work, to choose the lines that are shown."""
    loaded_bytes: int
    stored_bytes: int
    """Of global memory and images."""
    local_bytes: int
    stride_bytes: int | None
    """The widest between neighbouring work items in global memory. None if there is none."""
    is_irregular: bool
    reuse: float | None
    """The most times that a group loads each value of a buffer which this line loads from."""


def lines_of(case: Case) -> list[Line]:
    """Those that ran."""
    stretches, operations = case.anatomy.stretches, Counter[int]()
    totals: dict[int, list[Total]] = defaultdict(list)
    accesses: dict[int, list[Access]] = defaultdict(list)
    for node in case.kernel.nodes:
        total = case.totals[stretches.of[node.parts[1] if is_loop(node) else node]]
        operations[node.token.line] += total.runs * operations_of(node)
        if total.runs and node in stretches.sure and node.kind not in ("block", "sequence"):
            totals[node.token.line].append(total)
    for access in case.accesses:
        accesses[access.line].append(access)
        totals[access.line].append(case.totals[access])
    busiest = {line: max(totals[line], key=attrgetter("runs")) for line in sorted(totals)}
    return [_line(case, n, total, operations[n], accesses[n]) for n, total in busiest.items()]


def _line(case: Case, line: int, total: Total, operations: int, accesses: list[Access]) -> Line:
    local = [access for access in accesses if access.space == "local"]
    outer = [access for access in accesses if access.space in ("global", "image")]
    buffers = [access for access in outer if access.space == "global"]
    patterns = list(map(case.pattern, buffers))
    reuse = max((case.reuse(access) for access in buffers if access.loads), default=None)
    return Line(
        line,
        total.runs,
        total.items,
        operations,
        sum(map(case.loaded_bytes, outer)),
        sum(map(case.stored_bytes, outer)),
        sum(map(case.loaded_bytes, local)) + sum(map(case.stored_bytes, local)),
        max((abs(each.across) for each in patterns if each.across is not None), default=None),
        any(each.across is None and each.waste > 1.5 for each in patterns),
        reuse and round(reuse, 1),
    )
