"""Many transfers are so small that they cost their latency, and not their bytes."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import MANY, Case
from benchlib.analysis.advisor.grouping import by_line
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.sums import grouped
from benchlib.model.timeline import Command
from benchlib.model.units import duration

PRECEDENCE = Precedence.FEWER
TINY_BYTES = 16_384


def suggest(case: Case) -> Iterator[Suggestion]:
    tiny = (c for c in case.commands if c.kind == "transfer" and 0 < (c.nbytes or 0) < TINY_BYTES)
    for own in grouped(tiny, attrgetter("account")).values():
        commands = [c for same in by_line(own).values() if len(same) >= MANY / 4 for c in same]
        if len(commands) >= MANY:
            yield _suggestion(case, commands)


def _suggestion(case: Case, commands: list[Command]) -> Suggestion:
    ids = {command.id for command in commands}
    waits = (wait for wait in case.timeline.waits if wait.after and wait.after[0] in ids)
    cost_ns = sum(map(savings.own_ns, commands)) + sum(map(savings.own_ns, waits))
    cost_ns += sum(savings.call_ns(c) for c in commands if c.id not in case.blocking_waits)

    first, last = commands[0].called_ns or 0, commands[-1].called_ns or 0
    between = sum(first < (c.called_ns or 0) < last for c in case.commands if c.kind == "kernel")
    about, interleaved = topic.of_calls(commands), between > len(commands) / 10
    name, change = about.evidence.name, "Gather those between two launches into one transfer"
    if interleaved and name == DOWNLOAD:
        change = "If the host does not need each value at once, gather them in a buffer on the "
        change += "device, and read that in fewer transfers"
    elif interleaved and name == UPLOAD:
        change = "Pass such values as arguments, or upload at once all that are known beforehand"
    cause = f"{words.copies(about.count, name or 'transfer')} of {words.size(commands)}{about.at} "
    cause += f"take {duration(cost_ns / about.count)} each, however little they move"
    saving = savings.without(case, commands[:-1], cost_ns)
    return Suggestion(about, cause, change, saving, predicted=not interleaved)
