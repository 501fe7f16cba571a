"""Costly copies, which no other rule explains."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.account import Operation
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.units import duration, scaled

PRECEDENCE = Precedence.UNEXPLAINED


def suggest(case: Case) -> Iterator[Suggestion]:
    """The waits for the copies stay, since the program needs their data."""
    for op in case.operations:
        if op.kind not in ("transfer", "memory") or op.device_ns < case.floor_ns / 2:
            continue
        kept_ns = sum(map(savings.own_ns, case.by_name.get(op.name, ())))
        if case.is_cut and 2 * kept_ns < case.covered(op.device_ns):
            about = topic.of_operation(op, op.count)
            cause = f"{words.copies(op.count, op.name)}{about.at} take {duration(op.device_ns)}"
            yield Suggestion(about, cause, _change(case, op), savings.faster([], op.device_ns))
            continue
        lines = [(sum(map(savings.own_ns, own)), own) for own in case.uncured(op.name)]
        least_ns = max(sum(ns for ns, _ in lines) / 20, 1)
        if copies := [copy for ns, own in lines if ns >= least_ns for copy in own]:
            about, cost_ns = topic.of_calls(copies, op.name), sum(map(savings.own_ns, copies))
            cause = f"{words.copies(about.count, op.name)}{about.at} "
            cause += f"{'take' if copies[1:] else 'takes'} {duration(cost_ns)}"
            if nbytes := sum(copy.nbytes or 0 for copy in copies):
                cause += f" for {scaled(nbytes, 'B')}"
            yield Suggestion(about, cause, _change(case, op), savings.faster(copies, cost_ns))


def _change(case: Case, op: Operation) -> str:
    if op.name not in (UPLOAD, DOWNLOAD):
        return "Do it less often, or to fewer bytes"
    if case.on_gpu:
        return "Copy fewer bytes, or through a mapped ALLOC_HOST_PTR buffer, which is pinned"
    return "Copy fewer bytes, or map the buffer with cl.enqueue_map_buffer"
