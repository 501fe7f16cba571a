"""A launch's output is overwritten or released, and nothing has read it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from benchlib.analysis.advisor import safety, savings, topic
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import by_line
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.dataflow.accesses import Access
from benchlib.model.timeline import Command

PRECEDENCE = Precedence.RESTRUCTURE
LEAST_LAUNCHES = 3


def suggest(case: Case) -> Iterator[Suggestion]:
    for commands in case.by_name.values():
        effects = case.effects(commands[0])
        if effects and any(use.writes and not use.reads for use in effects.uses):
            for own in by_line(commands).values():
                if len(own) >= LEAST_LAUNCHES and case.matters(sum(map(savings.own_ns, own))):
                    yield from _of_line(case, own)


def _of_line(case: Case, launches: list[Command]) -> Iterator[Suggestion]:
    flow, name = case.flow, launches[0].name
    outputs = [[access for access in flow.of(each) if access.writes] for each in launches]
    if not (all(map(case.effects, launches)) and all(map(flow.is_plain, _buffers(outputs)))):
        return
    if all(_repeats(case, *pair) for pair in pairwise(launches)):
        return  # It is being timed.
    unread = [[flow.is_unread(access) for access in each] for each in outputs]
    about = topic.of_calls(launches, name)
    needless = [launch for launch, each in zip(launches, unread, strict=True) if each and all(each)]
    if len(needless) >= LEAST_LAUNCHES:
        cause = f"What {name}{about.at} writes is overwritten or released unread, in "
        cause += f"{len(needless):,} of {len(launches):,} launches"
        is_never_read = len(needless) == len(launches)
        edit = "drop the launch" if is_never_read else "launch it only when its result is used"
        # The user may know that more of them are not needed.
        if change := safety.dropping(case, launches, edit):
            yield Suggestion(about, cause, change, savings.without(case, needless), predicted=True)
        return
    if len(set(map(len, outputs))) > 1:
        return
    for output, fates in zip(outputs[0], zip(*unread, strict=True), strict=True):
        if not output.reads and all(fates[:-1]):
            cause = f"Nothing reads what {name}{about.at} writes to its buffer number "
            cause += f"{output.argument + 1}, in {sum(map(bool, fates)):,} launches"
            edit = "have the kernel " + (
                "drop that output" if fates[-1] else "write that output only the last time"
            )
            edit += safety.in_a_copy(case, launches)
            buffers = len(flow.of(launches[0]))
            ns = sum(map(savings.own_ns, launches))
            saving = savings.faster(launches, ns, buffers / max(buffers - 1, 1))
            yield Suggestion(about, cause, safety.provided(case, edit), saving)


def _buffers(outputs: list[list[Access]]) -> set[int]:
    return {access.buffer for each in outputs for access in each}


def _repeats(case: Case, earlier: Command, later: Command) -> bool:
    """Whether it does the very same again."""
    is_alike = earlier.buffers == later.buffers and not later.changed
    reads = (access for access in case.flow.of(earlier) if access.reads)
    return is_alike and all(case.flow.is_unchanged(read, later.called_ns or 0) for read in reads)
