"""Buffers of one size are made and released again and again."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchlib.analysis.advice import words
from benchlib.analysis.advice.case import (
    Case,
    call_ns,
    grouped,
    line_of,
    lines_of,
)
from benchlib.analysis.advice.objects import Life, calls_ns, lives, objects_cured, without_objects
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.analysis.advice.trial import Trial
from benchlib.model.advice import Evidence
from benchlib.model.timeline import Command
from benchlib.model.units import count, scaled

PRECEDENCE = Precedence.SIDE_EFFECT
LEAST_BUFFERS = 10
USE_HOST_PTR, COPY_HOST_PTR = 8, 32
PAGE_FAULTS_NS = 1.0
"""For each byte, at most. A CPU driver's new buffer has no pages until a command touches them."""


def suggest(case: Case) -> Iterator[Suggestion]:
    temporary = (
        life
        for life in lives(case, "buffer")
        if life.released and not life.made.flags & USE_HOST_PTR
        if ("objects", ("buffer", line_of(life.made))) not in case.cured
    )
    alike = grouped(temporary, lambda life: (line_of(life.made), life.made.nbytes))
    churned = [life for same in alike.values() if _is_churn(same) for life in same]
    # One pool serves all of a program's arrays.
    for of_arrays, buffers in grouped(churned, _is_of_array).items():
        made, first_uses = [life.made for life in buffers], _first_uses(case, buffers)
        lines, cost_ns = lines_of(made), calls_ns(buffers) + sum(first_uses.values())
        size = scaled(median(call.nbytes or 0 for call in made), "B")
        if of_arrays:
            change = (
                "Give the arrays allocator=MemoryPool(ImmediateAllocator(queue)), "
                "from pyopencl.tools"
            )
        elif any(call.flags & COPY_HOST_PTR for call in made):
            change = "Make the buffer once, and refill it with cl.enqueue_copy"
        else:
            change = "Make each once, before the loop, or use a pyopencl.tools.MemoryPool"
        yield Suggestion(
            Finding("allocations", made[0].account, cost_ns, len(made), lines.first),
            f"{count(len(made), 'buffer')} of {size} are made and released"
            f"{words.at(*lines)}{words.inside(made)}",
            change,
            partial(_with_reuse, case, buffers, first_uses),
            "at most",
            objects_cured(buffers),
            Evidence(source=lines.first),
            lines,
        )


def _is_churn(same: list[Life]) -> bool:
    """Buffers that are all alive together could not have shared their memory."""
    if len(same) < LEAST_BUFFERS:
        return False
    first_release_ns = min(life.released.end_ns for life in same if life.released)
    return 2 * sum(life.made.start_ns > first_release_ns for life in same) > len(same)


def _is_of_array(life: Life) -> bool:
    return life.made.within is not None and life.made.within.library == "pyopencl"


def _first_uses(case: Case, buffers: list[Life]) -> dict[Command, int]:
    """What drivers put off until a buffer's first command: a GPU's in the call, a CPU's after."""
    fresh = {b.made.number: b.made.nbytes or 0 for b in buffers if not b.made.flags & COPY_HOST_PTR}
    found = {}
    for command in case.commands:
        if nbytes := sum(fresh.pop(number, 0) for number in command.buffers):
            if not case.on_gpu:
                found[command] = min(command.duration_ns, round(nbytes * PAGE_FAULTS_NS))
            elif command.kind == "kernel":
                found[command] = call_ns(command)
    if case.on_gpu or not found:
        return found
    # Page faults are system time. Without much of that, the driver has reused its memory.
    system_ns = case.snapshot.processes[0].system_ns
    part = 1 if system_ns is None else min(case.covered(system_ns) / (sum(found.values()) or 1), 1)
    return {command: round(ns * part) for command, ns in found.items()}


def _with_reuse(
    case: Case, buffers: list[Life], first_uses: dict[Command, int], trial: Trial
) -> None:
    without_objects(buffers, trial)
    for command, ns in first_uses.items():
        if case.on_gpu:
            trial.remove_call(command)
        else:
            trial.speed_up(command, ns)
