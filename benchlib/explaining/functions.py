"""How much of a kernel's time goes to functions such as `sin` and `exp`."""

from __future__ import annotations

import re
from functools import partial
from typing import NamedTuple

from benchlib.analysis.advisor.words import listed
from benchlib.explaining.case import Case
from benchlib.explaining.instrumented import Instrumented
from benchlib.explaining.stretches import COSTLY_FUNCTIONS, operations_of
from benchlib.explaining.suspect import Experiment
from benchlib.opencl_c.syntax import Node

LEAST_SHARE = 0.2
"""Of the kernel's work by its counts, and of its time."""

_OF_ANOTHER_TYPE = re.compile("sincos|length|distance")


class Functions(NamedTuple):
    names: str
    experiment: Experiment
    """Each call gives its first argument."""


def costly_functions(case: Case) -> Functions | None:
    calls = [
        call
        for call in case.kernel.builtin_calls(COSTLY_FUNCTIONS)
        if case.trace.runs(call) and not _OF_ANOTHER_TYPE.fullmatch(call.token.text)
    ]
    work = sum(operations_of(call) * case.trace.runs(call) for call in calls)
    if work <= LEAST_SHARE * case.operations() or case.anatomy.steering.intersection(calls):
        return None
    code = case.rewrite()
    for call in calls:
        code.change(call, partial(_first_argument, code, call))
    calls.sort(key=case.trace.runs, reverse=True)
    return Functions(listed(call.token.text for call in calls), Experiment(code.finished()))


def _first_argument(code: Instrumented, call: Node, text: str) -> str:
    first, *others = map(code.text, call.parts)
    return f"({''.join(f'(void)({each}), ' for each in others)}(__typeof__({text}))({first}))"
