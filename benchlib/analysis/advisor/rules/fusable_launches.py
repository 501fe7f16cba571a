"""A repeated chain of elementwise launches of one size hands temporaries on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from operator import attrgetter, is_not

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import are_on_several_threads
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.source import Source, whole_line
from benchlib.model.sums import grouped
from benchlib.model.timeline import Command

PRECEDENCE = Precedence.FEWER
LEAST_REPEATS = 5
MAX_LINKS = 32
Place = tuple[str, Source | None]
_place_of = attrgetter("name", "source")


def suggest(case: Case) -> Iterator[Suggestion]:
    names = {name for name, own in case.by_name.items() if _may_fuse(case, own[0])}
    places = Counter(_place_of(launch) for name in names for launch in case.by_name[name])
    if sum(count >= LEAST_REPEATS for count in places.values()) < 2:
        return
    most = _times_in_a_pass(places)
    linked = (_linked(case, chain) for chain in _chains(case, most) if len(chain) > 1)
    for links, chains in grouped(filter(None, linked), lambda c: tuple(map(_place_of, c))).items():
        # The edit reaches every launch of these lines. A cut can go through one chain before these.
        before = takewhile(partial(is_not, chains[0][0]), case.commands if case.is_cut else ())
        cut = set(map(_place_of, before))
        is_every = all(places[p] <= links.count(p) * (len(chains) + (p in cut)) for p in links)
        if len(chains) >= LEAST_REPEATS and is_every and (change := _change(case, chains)):
            yield _suggestion(case, chains, change)


def _change(case: Case, chains: list[list[Command]]) -> safety.Change | None:
    """A wait or a marker inside a chain would no longer come after any of its launches."""
    flow, launches = case.flow, [launch for chain in chains for launch in chain]
    buffers = {buffer for launch in launches for buffer in launch.buffers}
    if not all(map(flow.is_plain, buffers)):
        return None
    # Another thread may have been told of a chain's first launch.
    during = [] if case.has_one_thread else flow.between(launches[0], launches[-1])
    if are_on_several_threads(
        c for c in during if isinstance(c, Command) and buffers & {*c.buffers}
    ):
        return None
    inside = (call for chain in chains for call in flow.between(chain[0], chain[-1]))
    waits = [call for call in inside if not isinstance(call, Command) or call.kind == "sync"]
    edit = "do their work in one kernel, such as an ElementwiseKernel"
    # A product and a sum may become one step.
    return safety.dropping(case, waits, edit, safety.LAST_BITS)


def _may_fuse(case: Case, launch: Command) -> bool:
    effects = case.effects(launch)
    return bool(effects and all(use.element_bytes for use in effects.uses if use.writes))


def _times_in_a_pass(places: Counter[Place]) -> dict[Place, int]:
    """Of each, by its source's rarest kernel.

    Without columns, as in Python 3.10, both sums of `x * a + b + c` have one place.
    """
    passes = {source: count for (_, source), count in places.most_common()}
    return {place: round(count / passes[place[1]]) for place, count in places.items()}


def _chains(case: Case, most: dict[Place, int]) -> Iterator[list[Command]]:
    """One ends at its thread's next other command, or where a loop repeats."""
    working = (c for c in case.commands if c.name != "migrate")  # A pool migrates new buffers.
    for commands in grouped(working, attrgetter("track.thread")).values():
        chain: list[Command] = []
        for command in commands:
            times = most.get(_place_of(command), 0)
            if chain and not _continues(case, chain, command, times):
                yield chain
                chain = []
            chain += [command] if times else []
        yield chain


def _continues(case: Case, chain: list[Command], launch: Command, times: int) -> bool:
    is_new = len(chain) < MAX_LINKS and [*map(_place_of, chain)].count(_place_of(launch)) < times
    return is_new and case.flow.can_fuse([*chain, launch])


def _linked(case: Case, chain: list[Command]) -> list[Command]:
    """From the first launch that writes what a later one uses, to the last such later one."""
    writers: dict[int, int] = {}
    linked: set[int] = set()
    for position, launch in enumerate(chain):
        for number in set(launch.buffers) & writers.keys():
            linked |= {writers[number], position}
        writers |= {access.buffer: position for access in case.flow.of(launch) if access.writes}
    return chain[min(linked) : max(linked) + 1] if linked else []


def _suggestion(case: Case, chains: list[list[Command]], change: safety.Change) -> Suggestion:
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
        change._replace(text=change.text + ", which needs no temporaries either" * pooled),
        savings.without(case, [*gone, *temporaries], cost_ns),
    )
