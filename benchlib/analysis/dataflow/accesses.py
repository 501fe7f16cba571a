"""What one command may do to which bytes. What is not known counts as read and written."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from benchlib.model.effects import Effects, Use
from benchlib.model.timeline import Command

ENDLESS = 1 << 62
_ANYTHING = Use()


class Access(NamedTuple):
    command: Command
    buffer: int
    reads: bool
    writes: bool
    start: int = 0
    end: int = ENDLESS
    covers: bool = False
    """It surely writes all of that range."""
    argument: int = 0
    """Of a launch, its place among the buffers."""
    element_bytes: int = 0
    placed_by: int | None = None
    """As in a `Use`, where they hold for this launch."""

    def overlaps(self, other: Access) -> bool:
        return self.start < other.end and other.start < self.end

    def has_range_of(self, other: Access) -> bool:
        return (self.buffer, self.start, self.end) == (other.buffer, other.start, other.end)


def of_launch(launch: Command, effects: Effects | None, sizes: Mapping[int, int]) -> list[Access]:
    known = effects is not None and len(effects.uses) == len(launch.buffers)
    uses = effects.uses if effects and known else [_ANYTHING] * len(launch.buffers)
    shape, found = launch.global_size or (1,), []
    for argument, (buffer, use) in enumerate(zip(launch.buffers, uses, strict=True)):
        is_shifted = launch.displaced or use.shifted_by & launch.nonzero
        element_bytes = 0 if is_shifted or prod(shape[use.axes :]) > 1 else use.element_bytes
        end = sizes.get(buffer, ENDLESS)
        covers = use.fills and element_bytes * prod(shape) >= end
        facts = covers, argument, element_bytes, None if launch.displaced else use.placed_by
        if use.reads or use.writes:
            found.append(Access(launch, buffer, use.reads, use.writes, 0, end, *facts))
    return found


def of_transfer(command: Command, sizes: Mapping[int, int]) -> list[Access]:
    """Or of a fill or a map. A rectangle's place is known only if it is all of its image."""
    verb, *rest = (command.type or "").split("_")
    sides = {"READ": "r", "WRITE": "w", "FILL": "w", "COPY": "rw"}.get(verb, "?")
    offsets, nbytes, found = (command.offset, command.destination_offset), command.nbytes or 0, []
    for buffer, side, start in zip(command.buffers, sides, offsets, strict=False):
        size = sizes.get(buffer, ENDLESS)
        is_exact = side != "?" and (rest == ["BUFFER"] or nbytes == size)
        end = start + nbytes if is_exact else size
        found.append(Access(command, buffer, side != "w", side != "r", start, end, is_exact))
    return [each._replace(covers=each.covers and each.writes) for each in found]
