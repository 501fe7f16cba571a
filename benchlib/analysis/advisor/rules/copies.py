"""A command only moves one buffer to another, which then takes its place."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import by_line
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.dataflow import swaps
from benchlib.model.timeline import Command
from benchlib.model.units import scaled

PRECEDENCE = Precedence.NEEDLESS
LEAST_COPIES = 3


def suggest(case: Case) -> Iterator[Suggestion]:
    for name, commands in case.by_name.items():
        effects = case.effects(commands[0])
        if not (commands[0].type == "COPY_BUFFER" or (effects and effects.moves)):
            continue
        for own in by_line(commands).values():
            if len(own) < LEAST_COPIES or not case.matters(savings.without(case, own)):
                continue
            copies = [copy for command in own if (copy := _as_copy(case, command))]
            if len(copies) < len(own) or (kept := swaps.needed(case.flow, copies)) is None:
                continue
            gone = own["first" in kept : len(own) - ("last" in kept)]
            buffers = {access.buffer for access in copies[0]}
            edit = words.swap(kept) + safety.same_flags(case, buffers)
            if change := safety.dropping(case, gone, edit, swapped=buffers):
                about, size = topic.of_calls(own, name), scaled(copies[0].read.end, "B")
                cause = f"{name if effects else 'The copy'}{about.at} only moves {size} to a "
                cause += f"buffer that then takes the first one's place, {len(own):,} times"
                yield Suggestion(about, cause, change, savings.without(case, gone), predicted=True)


def _as_copy(case: Case, command: Command) -> swaps.Copy | None:
    accesses = sorted(case.flow.of(command), key=lambda access: access.writes)
    if len(accesses) != 2:
        return None
    read, written = accesses
    effects = case.effects(command)
    is_moved = effects and effects.moves and read.element_bytes == written.element_bytes > 0
    return swaps.Copy(read, written) if is_moved or command.type == "COPY_BUFFER" else None
