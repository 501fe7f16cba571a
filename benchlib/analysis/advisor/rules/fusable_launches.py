"""A repeated chain of elementwise launches of one size hands temporaries on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from operator import attrgetter

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import grouped
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.source import whole_line
from benchlib.model.timeline import Command

PRECEDENCE = Precedence.FEWER
LEAST_REPEATS = 5
_ARITHMETIC = re.compile(r"__[ri]?(add|sub|mul|div|truediv|pow|neg|abs)__$")
_place_of = attrgetter("name", "source")


def suggest(case: Case) -> Iterator[Suggestion]:
    if sum(len(op.sources) or 1 for op in case.operations if op.kind == "kernel") < 2:
        return
    linked = (_linked(case, chain) for chain in _chains(case) if len(chain) > 1)
    for chains in grouped(filter(None, linked), lambda c: tuple(map(_place_of, c))).values():
        if len(chains) >= LEAST_REPEATS:
            yield _suggestion(case, chains)


def _chains(case: Case) -> Iterator[list[Command]]:
    """Chains of elementwise launches. One ends at any other command, or where a loop repeats."""
    for queued in grouped(case.commands, attrgetter("device", "queue")).values():
        chain: list[Command] = []
        for command in queued:
            fits = command.kind == "kernel" and _is_elementwise(case, command)
            if chain and not (fits and _continues(case, chain, command)):
                yield chain
                chain = []
            if fits:
                chain.append(command)
        yield chain


def _is_arithmetic(launch: Command) -> bool:
    """Whether it is an operator of `Array`, whose source is not seen if pyopencl has cached it."""
    within = launch.within
    return bool(within and within.library == "pyopencl" and _ARITHMETIC.search(within.function))


def _is_elementwise(case: Case, launch: Command) -> bool:
    variant = case.variant(launch)
    return bool(variant and variant.elementwise) or _is_arithmetic(launch)


def _written(case: Case, launch: Command) -> set[int]:
    if _is_arithmetic(launch):
        return set(launch.buffers[:1])
    return {number for number, how in case.access(launch) if how != "r"}


def _continues(case: Case, chain: list[Command], launch: Command) -> bool:
    if launch.global_size != chain[0].global_size or _place_of(launch) in map(_place_of, chain):
        return False
    # A written buffer that is passed twice may be two views with different offsets.
    links = [*chain, launch]
    twice = {number for link in links for number in link.buffers if link.buffers.count(number) > 1}
    return not (twice and any(twice & _written(case, link) for link in links))


def _linked(case: Case, chain: list[Command]) -> list[Command]:
    """The launches that write a buffer which a later one uses, and those later ones."""
    writers: dict[int, int] = {}
    linked: set[int] = set()
    for position, launch in enumerate(chain):
        for number in set(launch.buffers) & writers.keys():
            linked |= {writers[number], position}
        writers |= dict.fromkeys(_written(case, launch), position)
    return [chain[position] for position in sorted(linked)]


def _suggestion(case: Case, chains: list[list[Command]]) -> Suggestion:
    launches, names = [c for chain in chains for c in chain], [c.name for c in chains[0]]
    about = topic.of_calls(launches, ", ".join(names))
    # One launch has to stay, and it cannot be faster than the fastest of today's.
    gone = [c for chain in chains for c in sorted(chain, key=savings.own_ns)[1:]]
    used = {number for launch in launches for number in launch.buffers}
    released = (b for b in case.made("buffer") if b.number in used and case.release_of(b))
    temporaries = [buffer for buffer in released if whole_line(buffer.source) in about.lines]
    sampled_ns = sum(case.lines[line].work_ns for line in about.lines if line in case.lines)
    cost_ns = sum(map(savings.own_ns, gone)) + case.covered(sampled_ns)
    pooled = any(("buffer", line) in case.cured for line in about.lines)
    return Suggestion(
        about,
        f"{len(names)} elementwise launches{about.at} ({words.listed(names)}) hand temporaries on, "
        f"{len(chains):,} times",
        "Do their work in one kernel, such as an ElementwiseKernel"
        + (", which needs no temporaries either" if pooled else ""),
        savings.without(case, [*gone, *temporaries], cost_ns),
    )
