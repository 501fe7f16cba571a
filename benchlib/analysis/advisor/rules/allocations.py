"""Buffers of one size are made and released again and again."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, grouped, line_of, lines_of
from benchlib.analysis.advisor.objects import (
    COPY_HOST_PTR,
    USE_HOST_PTR,
    Life,
    buffers_ns,
    lives,
    objects_cured,
    without_buffers,
)
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import count, scaled

PRECEDENCE = Precedence.SIDE_EFFECT
LEAST_BUFFERS = 10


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
        made = [life.made for life in buffers]
        lines, cost_ns = lines_of(made), buffers_ns(case, buffers)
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
            partial(without_buffers, case, buffers),
            "at most",
            objects_cured(buffers),
            Evidence(source=lines.first),
            lines,
        )


def _is_churn(same: list[Life]) -> bool:
    """Whether most of these buffers were made after another was released, and could reuse it."""
    if len(same) < LEAST_BUFFERS:
        return False
    first_release_ns = min(life.released.end_ns for life in same if life.released)
    return 2 * sum(life.made.start_ns > first_release_ns for life in same) > len(same)


def _is_of_array(life: Life) -> bool:
    return life.made.within is not None and life.made.within.library == "pyopencl"
