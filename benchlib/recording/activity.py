"""The OpenCL side of a recording: its window, and the totals that take its commands over.

What no name can change is added to `totals` as it arrives. A command joins its operation and its
device's busy time only once many others stand behind it. Until then `track` can rename it, and a
snapshot adds it to a copy.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

import attrs

from benchlib.accounts.calls import call_site
from benchlib.accounts.totals import AccountTotals
from benchlib.intercept.records import ID, Records
from benchlib.recording.devices import Devices
from benchlib.recording.kernel_names import KernelNames
from benchlib.recording.operations import Operations
from benchlib.recording.totals import Totals
from benchlib.recording.window import STEP, Chunk, Group, Window

RECENT_COMMANDS, RECENT_GROUPS = 100_000, 1_000
"""A command is taken over once this many of either stand behind it. That bounds the work of a
checkpoint, whatever the length of the timeline."""
MAX_HELD = 150_000
"""Commands. So many stay for a wait that must be blamed, or a command that may overlap them."""


class Activity:
    def __init__(self, timeline: int, started_ns: int) -> None:
        self.window = Window(timeline)
        self.totals = Totals()
        self.devices = Devices()
        self.has_work = False
        """Whether there was a command, a wait or a build."""
        self.elsewhere_ns: int | None = None
        """As in a `Timeline`, but on the clock of the records."""
        self._operations = Operations(started_ns)
        self._kernel_names = KernelNames()
        self._summed = self._swept = 0
        """The number of the last group that the operations have, and that the busy times have."""
        self._due: deque[Group] = deque()
        """What Ctrl-C keeps from joining the operations waits here."""
        self._new_names: dict[Chunk, dict[int, str]] = {}

    def group(self, records: Records, account: AccountTotals) -> Group:
        site = records.site
        name, queue = site.name, self.devices.places.get(site.queue) if site.queue else None
        if site.type and site.queue:
            if site.kernel and site.program:
                name = self._kernel_names.name(site.kernel, site.program)
            name = self.totals.name_within_limit(account, name, site.kind)
            queue = queue or self.devices.locate(site.queue)
        return Group(records, account, call_site(site.caller.frames), name, queue)

    def rename(self, chunk: Chunk, id: int, name: str) -> bool:
        """Give a command of the window another name. False if it has been taken over."""
        if is_recent := chunk.number > self._summed:
            self._new_names.setdefault(chunk, {})[id] = name
        return is_recent

    def renamed(self, group: Group, names: list[str | None]) -> Iterator[Group]:
        """The group, split by the new name of each record. None keeps the old one."""
        for name, records in group.records.split_by(names):
            name = group.name if name is None else name
            if name != group.name:
                name = self.totals.name_within_limit(group.account, name, group.site.kind)
            yield attrs.evolve(group, records=records, name=name)

    def advance(self, busy_since: int) -> None:
        """Take over the commands that are no longer recent, and drop those that nothing needs.

        `busy_since` is when the oldest unfinished command or wait was called.
        """
        lane = self.window.commands
        recent = max(
            lane.start_of_latest(RECENT_COMMANDS), lane.start_after(lane.number - RECENT_GROUPS)
        )
        for chunk in lane.chunks[lane.start_after(self._summed) : recent]:
            self._apply_names(chunk)
            self._summed = chunk.number
            self._due += chunk.groups
        while self._due:
            self._operations.add(self._due.popleft())

        free = min(recent, max(lane.start_since(busy_since), lane.start_of_latest(MAX_HELD)))
        swept = lane.start_after(self._swept)
        if free > swept and lane.chunks[free - 1].size - lane.chunks[swept].size >= STEP:
            self._sweep(swept, free)
            swept = free
        done = min(free, swept)
        if gone := min(done, lane.start_of_latest(self.window.limit)):
            if (arrived_ns := lane.chunks[gone - 1].arrived_ns) >= busy_since:
                self.window.missing_until = arrived_ns
            del lane.chunks[:gone]
        lane.compact(done - gone)
        for other in self.window.waits, self.window.objects:
            other.compact(other.start_since(busy_since))

    def sweep_before(self, host_ns: int) -> None:
        """Add what arrived before then to the busy times for good, to spare later snapshots."""
        lane = self.window.commands
        if (start := lane.start_after(self._swept)) < (end := lane.start_since(host_ns)):
            self._sweep(start, end)

    def operations(self, pending: list[Group]) -> Operations:
        """The sums by name of all commands so far. Read them before the next batch comes."""
        for chunk in list(self._new_names):
            self._apply_names(chunk)
        lane = self.window.commands
        recent = lane.groups(lane.start_after(self._summed))
        return self._operations.including([*self._due, *recent, *pending])

    def unswept(self) -> list[Group]:
        """The commands that the devices' busy times lack."""
        return self.window.commands.groups(self.window.commands.start_after(self._swept))

    def _sweep(self, start: int, end: int) -> None:
        lane, swept = self.window.commands, []
        for chunk in lane.chunks[start:end]:
            self._apply_names(chunk)
        leaving, staying = lane.groups(start, end), lane.groups(end)
        for device in self.devices.all:
            starts = (group.records.sums.first_start for group in device.timed_among(staying))
            busy = device.busy.including(device.timed_among(leaving), min(starts, default=1 << 63))
            swept.append(attrs.evolve(device, busy=busy))
        self.devices.all, self._swept = swept, lane.chunks[end - 1].number

    def _apply_names(self, chunk: Chunk) -> None:
        """Carry out the calls of `track` for a chunk, all at once since splitting is costly."""
        if names := self._new_names.pop(chunk, None):
            parts: list[Group] = []
            for group in chunk.groups:
                parts += self.renamed(group, list(map(names.get, group.records[ID])))
            self.totals.count_launches(chunk.groups, -1)
            self.totals.count_launches(parts)
            chunk.groups = parts
