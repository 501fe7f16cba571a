"""Buffers of one size are made and released again and again."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import by_line, lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.kinds import COPY_HOST_PTR, NO_HOST_WRITES
from benchlib.model.sums import grouped
from benchlib.model.timeline import ObjectCall

PRECEDENCE = Precedence.SIDE_EFFECT
LEAST_BUFFERS = 10
LARGE_BYTES = 1 << 17
LEAST_FAULTED = 0.75


def suggest(case: Case) -> Iterator[Suggestion]:
    made = by_line(case.made("buffer"))
    lines = (own for line, own in made.items() if ("buffer", line) not in case.cured)
    alike = (same for own in lines for same in grouped(own, attrgetter("nbytes")).values())
    churned = [buffer for same in alike for buffer in _churned(case, same)]
    # One pool serves all of a program's arrays.
    of_library = grouped(churned, lambda b: bool(b.within and b.within.library == "pyopencl"))
    for of_arrays, buffers in of_library.items():
        saving, there = savings.without(case, buffers), [made[line] for line in lines_of(buffers)]
        is_costly = case.matters(saving) and not _are_recycled(case, buffers)
        if is_costly and (change := _change(case, there, of_arrays)):
            about = topic.of_calls(buffers)
            cause = f"{about.count:,} buffers of {words.size(buffers)} are made and released"
            yield Suggestion(about, cause + about.at, safety.provided(case, change), saving)


def _churned(case: Case, same: list[ObjectCall]) -> list[ObjectCall]:
    """Those that were released, if most were made after another's release, and could reuse it."""
    releases = {buffer: end.end_ns for buffer in same if (end := case.release_of(buffer))}
    later = sum(
        buffer.start_ns > first for first in sorted(releases.values())[:1] for buffer in same
    )
    return list(releases) if LEAST_BUFFERS <= len(releases) < 2 * later else []


def _are_recycled(case: Case, buffers: list[ObjectCall]) -> bool:
    """Whether a CPU's `malloc` already reuses their memory, as too few page faults show.

    A pool can then lose. Its blocks all begin at one place in a page, and so compete for the same
    lines of the cache: on PoCL that doubled a kernel's time.
    """
    faulted = case.snapshot.processes[0].faulted_bytes
    large = sum(b.nbytes for b in buffers if b.nbytes and b.nbytes >= LARGE_BYTES)
    return not case.on_gpu and faulted is not None and case.covered(faulted) < LEAST_FAULTED * large


def _change(case: Case, lines: list[list[ObjectCall]], of_arrays: bool) -> str | None:
    """For all the buffers of these lines. A pool reuses one while its commands may still run."""
    flow, buffers = case.flow, [buffer for own in lines for buffer in own]
    users = flow.users(buffer.number for buffer in buffers)
    if users is None or case.has_several_contexts or any(_is_read_first(case, b) for b in buffers):
        return None
    refill = ", and fill it with cl.enqueue_copy" * any(b.flags & COPY_HOST_PTR for b in buffers)
    if refill and any(buffer.flags & NO_HOST_WRITES for buffer in buffers):
        refill += ", without its HOST_ flag"
    if not of_arrays and len(users) <= 1 and all(_take_turns(case, own) for own in lines):
        return f"make each once, before the loop{refill}"
    queues = ({user[:2] for user in flow.users([b.number]) or ()} for b in buffers)
    fit_a_pool = all(not buffer.image and flow.is_used_whole(buffer.number) for buffer in buffers)
    if not fit_a_pool or any(len(each) > 1 for each in queues):
        return None
    change = "give the arrays allocator=" if of_arrays else "take each from a "
    change += "MemoryPool(ImmediateAllocator(queue)), of pyopencl.tools"
    return change + ", with a pool for each queue" * (len({u[:2] for u in users}) > 1) + refill


def _is_read_first(case: Case, buffer: ObjectCall) -> bool:
    """Whether the program relies on the zeros that a driver may put in new memory."""
    uses = [] if buffer.flags & COPY_HOST_PTR else case.flow.uses(buffer.number)[:1]
    return any(use.reads and case.effects(use.command) for use in uses)


def _take_turns(case: Case, own: list[ObjectCall]) -> bool:
    """Whether they are alike, and each has been used for the last time as the next is made."""
    are_alike = len({(buffer.nbytes, buffer.flags, buffer.track.thread) for buffer in own}) == 1
    are_released = all(buffer.number in case.flow.released for buffer in own[:-1])
    return (are_alike and are_released) and all(
        (use.command.called_ns or 0) < following.start_ns
        for buffer, following in pairwise(own)
        for use in case.flow.uses(buffer.number)[-1:]
    )
