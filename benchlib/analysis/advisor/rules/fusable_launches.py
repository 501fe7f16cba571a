"""A repeated chain of elementwise launches of one size hands temporaries on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from operator import attrgetter

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, grouped, host_costs, line_of, lines_of
from benchlib.analysis.advisor.objects import lives, without_buffers
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.advice import Evidence, Finding
from benchlib.model.timeline import Command
from benchlib.model.units import count

PRECEDENCE = Precedence.FEWER
LEAST_REPEATS = 5
_ARITHMETIC = re.compile(r"__[ri]?(add|sub|mul|div|truediv|pow|neg|abs)__$")


def suggest(case: Case) -> Iterator[Suggestion]:
    alike = grouped(_chains(case), lambda chain: tuple((c.name, c.source) for c in chain))
    for chains in alike.values():
        if len(chains) >= LEAST_REPEATS and chains[0]:
            yield _suggestion(case, chains)


def _chains(case: Case) -> Iterator[list[Command]]:
    """Chains of elementwise launches. One ends at any other command, or where a loop repeats."""
    elementwise: dict[object, bool] = {}
    for queued in grouped(case.commands, attrgetter("device", "queue")).values():
        chain: list[Command] = []
        for command in queued:
            key = command.name, command.program, command.within
            if (fits := elementwise.get(key)) is None:
                fits = elementwise[key] = command.kind == "kernel" and _is_elementwise(
                    case, command
                )
            if chain and not (fits and _continues(case, chain, command)):
                if len(chain) > 1:
                    yield _linked(case, chain)
                chain = []
            if fits:
                chain.append(command)
        if len(chain) > 1:
            yield _linked(case, chain)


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


def _continues(case: Case, chain: list[Command], command: Command) -> bool:
    for link in chain:
        if (link.name, link.source) == (command.name, command.source):
            return False
    return command.global_size == chain[0].global_size and not _may_shift(case, chain, command)


def _may_shift(case: Case, chain: list[Command], launch: Command) -> bool:
    """Whether a written buffer is passed twice, perhaps as two views with different offsets."""
    links = [*chain, launch]
    twice = {number for link in links for number in link.buffers if link.buffers.count(number) > 1}
    return any(twice & _written(case, link) for link in links if twice)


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
    launches = [launch for chain in chains for launch in chain]
    # One launch has to stay, and it cannot be faster than the fastest of today's.
    gone = [c for chain in chains for c in sorted(chain, key=lambda c: c.duration_ns)[1:]]
    used = {number for launch in launches for number in launch.buffers}
    lines = lines_of(launches)
    temporaries = [
        life
        for life in lives(case, "buffer")
        if life.released and life.made.number in used and line_of(life.made) in lines
    ]
    pooled = not case.cured.isdisjoint(("objects", ("buffer", line)) for line in lines)
    cost_ns = sum(launch.duration_ns for launch in gone) + case.sampled_ns(lines)

    def fused(replay: Replay) -> None:
        replay.remove(gone)
        without_buffers(case, temporaries, replay)

    names = [launch.name for launch in chains[0]]
    return Suggestion(
        Finding("fusable launches", ", ".join(names), cost_ns, len(launches), lines.first),
        f"{len(names)} elementwise launches{words.at(*lines)}{words.inside(launches)} "
        f"({words.listed(names)}) hand temporaries on, {count(len(chains), 'time')}",
        "Do their work in one kernel, such as an ElementwiseKernel"
        + (", which needs no temporaries either" if pooled else ""),
        fused,
        "at most",
        {("kernel", name) for name in names} | host_costs(launches) - case.cured,
        Evidence("command", source=lines.sole),
        lines,
    )
