"""The kernels run on a simulator, or on a CPU while a GPU is installed."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import safety, savings, topic
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence

PRECEDENCE = Precedence.TOO_MANY


def suggest(case: Case) -> Iterator[Suggestion]:
    kernels = [op for op in case.operations if op.kind == "kernel"]
    if not (case.device and kernels):
        return
    if case.device.platform == "Oclgrind":
        cause = "The kernels run on Oclgrind, a simulator"
    elif not case.on_gpu and (gpu := case.snapshot.processes[0].installed_gpu):
        cause = f"The kernels run on the CPU, though {gpu}'s driver has a GPU here"
    else:
        return
    launches = [launch for op in kernels for launch in case.by_name.get(op.name, ())]
    lines = lines_of(case.made("context")) or lines_of(kernels)
    yield Suggestion(
        topic.Topic(case.device.name, sum(op.count for op in kernels), lines, Evidence("command")),
        cause,
        f"If {safety.LAST_BITS}, choose another of `benchlib devices` with PYOPENCL_CTX",
        savings.faster(launches, sum(op.device_ns for op in kernels)),
    )
