"""The window: a recording's latest records, kept one by one in packed columns.

The timeline, blame, the devices' busy time and `track` all read them here.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from operator import attrgetter, iadd
from typing import NamedTuple

import attrs

from benchlib.accounts.calls import CallSite
from benchlib.accounts.totals import AccountTotals
from benchlib.intercept.records import Records, Site
from benchlib.model.source import Source
from benchlib.model.sums import grouped
from benchlib.runtime.originals import now_ns

STEP = 4_096
"""Records. Older ones are dealt with so many at a time, which costs less for each."""

_size, _number, _arrival = map(attrgetter, ("size", "number", "arrived_ns"))
_likeness = attrgetter("site", "account", "name", "build_ns", "warmup_ns")


class Cause(NamedTuple):
    """What a wait can be blamed on."""

    name: str
    account: str
    source: Source | None
    warmup: bool = False


_shared_cause = lru_cache(maxsize=4_096)(Cause)


class QueueIndex(NamedTuple):
    device: int
    queue: int
    """Among that device's."""


class Shares(NamedTuple):
    """The blame of a group's waits, in columns."""

    unexplained_ns: Sequence[int]
    counts: Sequence[int]
    """For each wait, how many of `causes` and `ns` are its own."""
    causes: Sequence[Cause]
    ns: Sequence[int]


@attrs.define(eq=False)
class Group:
    """The records of one site in one chunk, and what folding has found out about them."""

    records: Records
    account: AccountTotals
    call_site: CallSite
    name: str
    """The site's, unless that met a limit or `track` gave another."""
    queue: QueueIndex | None
    first: bool = False
    """It is a single launch, the first of its kernel and work size."""
    build_ns: int | None = 0
    warmup_ns: int = 0
    shares: Shares | None = None
    site: Site = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self.site = self.records.site

    @property
    def cause(self) -> Cause:
        return _shared_cause(self.name, self.account.path, self.call_site.source)

    @property
    def is_timed(self) -> bool:
        """Whether these are commands with sound stamps."""
        return self.site.outcome == "timed" and self.site.type is not None


@attrs.define(eq=False)
class Chunk:
    """The groups that one batch added to a lane, or several once they are compacted."""

    groups: list[Group]
    arrived_ns: int
    size: int
    """How many records the lane has ever had, up to the end of this chunk."""
    number: int
    """Likewise how many groups, which is the number of its last one."""


class Lane:
    """The window's records of one kind. Only whole chunks leave it, so it has no holes."""

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        self.size = self.number = self._compacted_size = 0

    def add(self, groups: list[Group], size: int) -> None:
        if groups:
            self.size += size
            self.number += len(groups)
            self.chunks.append(Chunk(groups, now_ns(), self.size, self.number))

    def compact(self, end: int) -> None:
        """Make one chunk of the small ones before this index, with one group for each site.

        A group costs a kilobyte, and a program that flushes at each step has one for each record.
        """
        if end and (last := self.chunks[end - 1]).size - self._compacted_size >= STEP:
            start = bisect_right(self.chunks, self._compacted_size, key=_size)
            alike = grouped(self.groups(start, end), lambda g: (_likeness(g), not g.shares))
            self.chunks[start:end] = [attrs.evolve(last, groups=[*map(_joined, alike.values())])]
            self._compacted_size = last.size

    def start_of_latest(self, size: int) -> int:
        """The index from which the chunks hold so many records at least, or 0."""
        return bisect_right(self.chunks, self.size - size, key=_size)

    def start_after(self, number: int) -> int:
        """The index of the chunk that holds the group after the one with this number."""
        return bisect_right(self.chunks, number, key=_number)

    def start_since(self, host_ns: int) -> int:
        """The index of the first chunk that arrived at this time or later."""
        return bisect_left(self.chunks, host_ns, key=_arrival)

    def groups(self, start: int, end: int | None = None) -> list[Group]:
        return [group for chunk in self.chunks[start:end] for group in chunk.groups]

    def latest(self, size: int) -> list[Group]:
        return self.groups(self.start_of_latest(size))

    def ends(self, size: int, count: int) -> list[Group]:
        """So many groups from each end of `latest`."""
        start = self.start_of_latest(size)
        last = self.groups(max(len(self.chunks) - count, start))
        return self.groups(start, start + count)[:count] + last[-count:]


class Window:
    """At least the latest `limit` records of each kind. A blocking transfer is in two lanes."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.commands, self.waits, self.builds, self.objects = Lane(), Lane(), Lane(), Lane()
        self.missing_until = 0
        """A wait that began before this may have been for commands that have left."""

    def add(self, groups: list[Group]) -> None:
        """Put a batch's groups in their lanes. Commands stay until `Activity.advance`."""
        commands = [group for group in groups if group.site.type and group.queue]
        timed = count_records(group for group in commands if group.is_timed)
        # Markers and untimed commands take no room from timed ones, unless they outnumber those.
        self.commands.add(commands, max(timed, count_records(commands) - timed))
        for lane, own in (
            (self.waits, [group for group in groups if group.site.blocking]),
            (self.builds, [group for group in groups if group.site.kind == "build"]),
            (self.objects, [group for group in groups if group.site.kind in ("making", "release")]),
        ):
            if own:
                lane.add(own, count_records(own))
                del lane.chunks[: lane.start_of_latest(self.limit)]

    def clear(self) -> None:
        for lane in self.commands, self.waits, self.builds, self.objects:
            lane.chunks = []


def _joined(groups: list[Group]) -> Group:
    if len(groups) == 1:
        return groups[0]
    details = b"".join(group.records.details for group in groups)
    records = Records(groups[0].site, (g.records.values.tobytes() for g in groups), details)
    columns = zip(*(group.shares for group in groups if group.shares), strict=True)
    shares = [reduce(iadd, parts[1:], parts[0][:]) for parts in columns]
    return attrs.evolve(groups[0], records=records, shares=Shares(*shares) if shares else None)


def count_records(groups: Iterable[Group]) -> int:
    return sum(len(group.records) for group in groups)
