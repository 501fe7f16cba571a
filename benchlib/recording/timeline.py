"""The latest records of a recording, kept singly."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from benchlib.accounts.calls import CallSite
from benchlib.accounts.totals import AccountTotals
from benchlib.capture.records import Records, Site
from benchlib.model.source import Source


class Cause(NamedTuple):
    """What a wait can be blamed on."""

    name: str
    account: str
    source: Source | None
    warmup: bool = False


@attrs.define(eq=False)
class Group:
    """The records of one site in one batch, and what folding has found out about them."""

    records: Records
    account: AccountTotals
    call_site: CallSite
    name: str
    """The site's, unless that met a limit."""
    queue: tuple[int, int] | None
    """The indices of its device and of its queue there."""
    first: bool = False
    """It is a single launch, the first of its kernel and work size."""
    build_ns: int | None = 0
    warmup_ns: int = 0
    causes: list[Cause] = attrs.Factory(list)
    blames: list[tuple[int, ...]] = attrs.Factory(list)
    """For each wait, its unexplained time, and then indices into `causes`, each followed by its
    time. Bare integers, since the garbage collector passes over those."""
    site: Site = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self.site = self.records.site

    @property
    def cause(self) -> Cause:
        return Cause(self.name, self.account.path, self.call_site.source)


class Latest:
    """At least the latest `limit` records. It drops whole batches, so that it has no holes."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._batches: deque[tuple[int, list[Group]]] = deque()
        self._count = 0

    def add(self, groups: list[Group]) -> None:
        if groups:
            count = sum(len(group.records) for group in groups)
            self._batches.append((count, groups))
            self._count += count
        while self._batches and self._count - self._batches[0][0] >= self.limit:
            self._count -= self._batches.popleft()[0]

    def groups(self) -> list[Group]:
        return [group for _, groups in self._batches for group in groups]

    def newest_first(self) -> Iterator[tuple[list[Group], Group]]:
        """Each group, with the list that it is in."""
        return ((groups, group) for _, groups in reversed(self._batches) for group in groups)

    def clear(self) -> None:
        self._batches, self._count = deque(), 0


class KeptRecords:
    def __init__(self, limit: int) -> None:
        self.timed, self.waits, self.markers = Latest(limit), Latest(limit), Latest(limit)
        self.builds, self.objects = Latest(limit), Latest(limit)
        self.untimed = Latest(limit)
        """Remembered only so that `track` does not count them again."""

    def add(self, groups: list[Group]) -> None:
        commands = [group for group in groups if group.site.type and group.queue]
        self.timed.add([g for g in commands if g.site.outcome == "timed"])
        self.markers.add([g for g in commands if g.site.outcome == "sync"])
        self.untimed.add([g for g in commands if g.site.outcome not in ("timed", "sync")])
        self.waits.add([group for group in groups if group.site.blocking])
        self.builds.add([group for group in groups if group.site.kind == "build"])
        self.objects.add([group for group in groups if group.site.kind in ("making", "release")])

    def clear(self) -> None:
        for latest in vars(self).values():
            latest.clear()
