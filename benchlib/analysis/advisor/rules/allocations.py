"""Buffers of one size are made and released again and again."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import by_line, grouped
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.kinds import (
    COPY_HOST_PTR,
    USE_HOST_PTR,
)
from benchlib.model.timeline import ObjectCall

PRECEDENCE = Precedence.SIDE_EFFECT
LEAST_BUFFERS = 10


def suggest(case: Case) -> Iterator[Suggestion]:
    temporary = (
        b for b in case.made("buffer") if case.release_of(b) and not b.flags & USE_HOST_PTR
    )
    lines = (own for line, own in by_line(temporary).items() if ("buffer", line) not in case.cured)
    alike = (same for own in lines for same in grouped(own, attrgetter("nbytes")).values())
    churned = [buffer for same in alike if _is_churn(case, same) for buffer in same]
    # One pool serves all of a program's arrays.
    of_library = grouped(churned, lambda b: bool(b.within and b.within.library == "pyopencl"))
    for of_arrays, buffers in of_library.items():
        change = "Make each once, before the loop, or use a pyopencl.tools.MemoryPool"
        if of_arrays:
            change = "Give the arrays allocator=MemoryPool(ImmediateAllocator(queue))"
            change += ", from pyopencl.tools"
        elif any(buffer.flags & COPY_HOST_PTR for buffer in buffers):
            change = "Make the buffer once, and refill it with cl.enqueue_copy"
        about = topic.of_calls(buffers)
        cause = f"{about.count:,} buffers of {words.size(buffers)} are made and released{about.at}"
        yield Suggestion(about, cause, change, savings.without(case, buffers))


def _is_churn(case: Case, same: list[ObjectCall]) -> bool:
    """Whether most of these buffers were made after another was released, and could reuse it."""
    first_release_ns = min(call.end_ns for call in filter(None, map(case.release_of, same)))
    later = sum(buffer.start_ns > first_release_ns for buffer in same)
    return LEAST_BUFFERS <= len(same) < 2 * later
