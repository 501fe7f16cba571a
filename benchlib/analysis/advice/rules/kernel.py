"""A dear kernel, which no other rule explains."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Iterator
from math import prod

from benchlib.analysis.advice import words
from benchlib.analysis.advice.case import Case
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.model.account import Operation
from benchlib.model.advice import Evidence
from benchlib.model.units import count, duration

PRECEDENCE = Precedence.UNEXPLAINED


def suggest(case: Case) -> Iterator[Suggestion]:
    for op in case.operations:
        if op.kind == "kernel" and case.covered(op.device_ns) >= case.floor_ns and case.graph:
            yield _suggestion(case, op)


def _suggestion(case: Case, op: Operation) -> Suggestion:
    launches = case.by_name.get(op.name, [])
    by_time = sorted(op.sources, key=lambda source: -op.sources_ns.get(source, 0))
    times = count(op.coverage.timed, "launch")
    callers = [caller for (_, caller), _ in Counter(op.callers_ns).most_common()]
    called = f", called from {words.places(callers)}," if callers else ""
    return Suggestion(
        Finding("kernel", op.name, op.device_ns, op.count, op.source),
        f"{op.name}{words.at(*by_time)}{words.inside(launches)}{called} takes "
        f"{duration(op.device_ns)} in {times}{_sizes(op)}",
        f"Try `benchlib tune --kernel {shlex.quote(op.name)} {_program(case)}`",
        lambda trial: trial.run_faster(launches),
        cures={("kernel", op.name)},
        evidence=Evidence("command", op.name),
        sources=[*by_time, *callers],
    )


def _sizes(op: Operation) -> str:
    dearest = next(iter(op.variants), None)
    if not (dearest and dearest.global_size and dearest.count):
        return ""
    each_ns = dearest.device_ns / dearest.count / (prod(dearest.global_size) or 1)
    local = words.sizes(dearest.local_size) if dearest.local_size else "None"
    each = f"{each_ns:.2g} ns" if each_ns < 10 else duration(each_ns)
    return (
        f" ({'mostly ' * bool(op.variants[1:])}global size {words.sizes(dearest.global_size)}, "
        f"local size {local}: {each} a work item)"
    )


def _program(case: Case) -> str:
    """Under `python -m` or in a notebook, the first argument is not what the user typed."""
    script, *arguments = case.snapshot.processes[0].argv or ("",)
    files = {os.path.basename(line.file) for line in case.snapshot.lines}
    if os.path.basename(script) not in files - {"__main__.py", ""}:
        return "PROGRAM"
    return shlex.join([script, *arguments]) if len(" ".join(arguments)) < 30 else f"{script} …"
