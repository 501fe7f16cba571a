"""The work items of a group queue up at the same global addresses."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchlib.explaining.case import Case
from benchlib.explaining.instrumented import Instrumented
from benchlib.explaining.patterns import reuse_of
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.opencl_c.accesses import Access

KIND = "contended atomics"
LEAST_REPEATS = 1.25


def suspect(case: Case) -> Iterator[Suspect]:
    atomics = (each for each in case.accesses if each.is_atomic and each.space == "global")
    repeats = {access: reuse_of(case.trace, [access]) for access in atomics if access.stores}
    if found := [access for access in repeats if repeats[access] >= LEAST_REPEATS]:
        first = found[0]
        yield Suspect(
            KIND,
            [access.line for access in found],
            f"{case.quoted(first)} runs {case.totals[first].runs:,} times, and each group comes to "
            f"the same address {'about' if repeats[first] < 10 else 'at least'} "
            f"{repeats[first]:,.{1 if repeats[first] < 10 else 0}f} times",
            "Combine the values in private and local memory first, so that each group needs one "
            f"atomic for each element of {first.names}",
            list(_without(case, found)),
        )


def _without(case: Case, found: list[Access]) -> Iterator[Experiment]:
    """An exchange seems to succeed at once. A loop that a counter feeds would hang."""
    counters = (access for access in found if "xchg" not in access.node.token.text)
    if any(access.node in case.anatomy.in_loop_conditions for access in counters):
        return
    code = case.rewrite()
    code.fields.append("uint sink;")
    code.at_end.append("if (bl->sink == 0x9E3779B9) *bl->scratch = 1;")
    for access in found:
        code.change(access.node, partial(_into_the_sink, code, access))
    yield Experiment(code.finished())


def _into_the_sink(code: Instrumented, access: Access, call: str) -> str:
    pointer, *values = map(code.text, access.node.parts)
    result = values[0] if "cmpxchg" in access.node.token.text else "bl->zero"
    used = " + ".join([f"(uint)(size_t)({pointer})", *(f"(uint)({value})" for value in values)])
    return f"(bl->sink += {used}, (__typeof__({call}))({result}))"
