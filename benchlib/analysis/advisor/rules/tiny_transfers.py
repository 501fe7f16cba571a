"""Many transfers are so small that they cost their latency, and not their bytes."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from statistics import median

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import (
    MANY,
    Case,
    command_costs,
    grouped,
    host_costs,
    line_of,
    lines_of,
)
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.advisor.stalls import latency_ns
from benchlib.analysis.critical_path.replay import call_ns
from benchlib.model.advice import Evidence, Finding
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.timeline import Command
from benchlib.model.units import duration, scaled

PRECEDENCE = Precedence.FEWER
TINY_BYTES = 16_384


def suggest(case: Case) -> Iterator[Suggestion]:
    tiny = (command for command in case.transfers if (command.nbytes or TINY_BYTES) < TINY_BYTES)
    for account, own in grouped(tiny, attrgetter("account")).items():
        by_line = grouped(own, line_of).values()
        commands = [c for same in by_line if len(same) >= MANY / 4 for c in same]
        if len(commands) >= MANY:
            yield _suggestion(case, account, commands)


def _suggestion(case: Case, account: str, commands: list[Command]) -> Suggestion:
    ids = {command.id for command in commands}
    cost_ns, waited = sum(command.duration_ns for command in commands), set()
    for wait in case.timeline.waits:
        if wait.after and wait.after[0] in ids:
            cost_ns += latency_ns(wait)
            if wait.call != "wait":
                waited.add(wait.after[0])
    cost_ns += sum(call_ns(command) for command in commands if command.id not in waited)

    first, last = commands[0].called_ns or 0, commands[-1].called_ns or 0
    between = sum(first < (launch.called_ns or 0) < last for launch in case.launches)
    interleaved = between > len(commands) / 10
    lines, names = lines_of(commands), {command.name for command in commands}
    size = scaled(median(command.nbytes or 0 for command in commands), "B")
    change = "Gather them into one transfer, or a few larger ones"
    if interleaved and names == {DOWNLOAD}:
        change = "Gather the values in a buffer on the device, and read it in fewer transfers"
    elif interleaved and names == {UPLOAD}:
        change = "Pass such values as arguments, or gather them into one transfer before the loop"
    return Suggestion(
        Finding("tiny transfers", account, cost_ns, len(commands), lines.first),
        f"{words.copies(len(commands), names)} of {size}{words.at(*lines)}{words.inside(commands)} "
        f"take {duration(cost_ns / len(commands))} each, however little they move",
        change,
        lambda replay: replay.remove(commands[:-1]),
        "at most" if interleaved else "predicted",
        command_costs(commands) | host_costs(commands) - case.cured,
        Evidence("command", source=lines.sole, account=account),
        lines,
    )
