"""A CPU has no hardware for images, so each read is a call of the driver's library."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchlib.analysis.advisor.words import listed
from benchlib.explaining.case import Case
from benchlib.explaining.instrumented import Instrumented
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.opencl_c.accesses import Access

KIND = "image reads"
SCRATCH_FLOATS = 1 << 14

_PLACE = "__attribute__((overloadable)) int bl_place({0} at) {{ return {1}; }}"
_SUMS = {"": "at", "2": "at.x + 272 * (int)at.y", "4": "at.x + 272 * (int)at.y + 4112 * (int)at.z"}


def suspect(case: Case) -> Iterator[Suspect]:
    found = [access for access in case.busy("image") if access.loads]
    if case.setting.is_gpu or not found:
        return
    code = case.rewrite()
    code.functions = "\n".join(
        _PLACE.format(type + length, f"(int){sum}")
        for type in ("int", "float")
        for length, sum in _SUMS.items()
    )
    for access in found:
        code.change(access.node, partial(_from_a_buffer, code, access))
    steers = any(access.node in case.anatomy.in_loop_conditions for access in found)
    runs = sum(case.totals[access].runs for access in found)
    yield Suspect(
        KIND,
        [access.line for access in found],
        f"It reads an image {runs:,} times, which a CPU does in software",
        f"Pass {listed(access.names for access in found)} as a buffer, and clamp or interpolate "
        "in the kernel where that is needed",
        [] if steers else [Experiment(code.finished(scratch_bytes=4 * SCRATCH_FLOATS))],
    )


def _from_a_buffer(code: Instrumented, access: Access, call: str) -> str:
    place = f"bl_place({code.text(access.node.parts[-1])}) & {SCRATCH_FLOATS - 1}"
    return f"((__typeof__({call}))(((global float *)bl->scratch)[{place}] + 1))"
