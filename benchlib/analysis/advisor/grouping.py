"""Sorting the timeline's calls into groups, above all by the line that made them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from benchlib.model.account import Operation
from benchlib.model.process import Build
from benchlib.model.source import Source
from benchlib.model.timeline import Command, ObjectCall, Wait

Call = Command | Wait | ObjectCall
"""Anything on the timeline that a line of the program did."""

Placed = TypeVar("Placed", bound=Call | Operation | Build)


def by_line(items: Iterable[Placed]) -> dict[Source | None, list[Placed]]:
    groups = defaultdict(list)
    for item in items:
        groups[(at := item.source) and (at.file, at.line)].append(item)
    return {line and Source(*line): own for line, own in groups.items()}


def lines_of(items: Iterable[Placed]) -> list[Source]:
    """The lines that made these items, the commonest first."""
    groups = by_line(items)
    return sorted(filter(None, groups), key=lambda line: -len(groups[line]))


def are_on_several_threads(calls: Iterable[Call]) -> bool:
    return len({call.track.thread for call in calls if call.track}) > 1
