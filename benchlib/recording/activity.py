"""The OpenCL side of a recording: its devices, its totals and its timeline."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from benchlib.accounts.calls import call_site
from benchlib.accounts.totals import AccountTotals
from benchlib.capture.columns import intervals_of
from benchlib.capture.records import DeviceLabel, QueueLabel, Records
from benchlib.model.paths import OTHER
from benchlib.recording.intervals import DeviceIntervals
from benchlib.recording.namesakes import Namesakes
from benchlib.recording.timeline import Group, KeptRecords
from benchlib.recording.totals import Totals
from benchlib.runtime.faults import warn_once

MAX_QUEUES = 1_000
SWEEP_LAG = 100_000
"""A command is placed exactly unless this many that started after it were folded before it."""


class Activity:
    def __init__(self, timeline: int, started_ns: int) -> None:
        self.totals = Totals(started_ns)
        self.timeline = KeptRecords(timeline)
        self.devices: list[DeviceIntervals] = []
        self.pooled_queues = 0
        self.has_work = False
        """Whether there was a command, a wait or a build."""
        self._lag = max(timeline, SWEEP_LAG)
        self._names: list[tuple[str, bool]] = []
        self._numbers: dict[tuple[str, bool], int] = {}
        self._namesakes = Namesakes()
        self._queue_count = 0
        self._places: WeakKeyDictionary[QueueLabel, tuple[int, int]] = WeakKeyDictionary()
        self._pools: dict[tuple[DeviceLabel, bool], tuple[int, int]] = {}

    def group(self, records: Records, account: AccountTotals) -> Group:
        site = records.site
        name, queue = site.name, self._places.get(site.queue) if site.queue else None
        if site.type and site.queue:
            if site.kernel and site.program:
                name = self._namesakes.name(site.kernel, site.program)
            name = self.totals.name_within_limit(account, name, site.kind)
            queue = queue or self.locate(site.queue)
        return Group(records, account, call_site(site.caller.frames), name, queue)

    def add_intervals(self, group: Group, device: int) -> None:
        intervals = intervals_of(group.records.values, self.number(group))
        self.devices[device].add(intervals, group.records.sums.first_start)

    def number(self, group: Group) -> int:
        """What the intervals call its name."""
        name = group.name, group.site.kind == "kernel"
        if name not in self._numbers:
            self._names.append(name)
            self._numbers[name] = len(self._names) - 1
        return self._numbers[name]

    def locate(self, label: QueueLabel) -> tuple[int, int]:
        """The indices of a queue's device, and of the queue there."""
        if (place := self._places.get(label)) is None:
            self._queue_count += 1
            if self._queue_count <= MAX_QUEUES:
                place = self._add_queue(label, f"queue {self._queue_count}")
            else:
                place = self._pool(label)
            self._places[label] = place
        return place

    def _pool(self, label: QueueLabel) -> tuple[int, int]:
        self.pooled_queues += 1
        if (key := (label.device, label.profiling)) not in self._pools:
            warn_once("queues", f"queues past {MAX_QUEUES:,} are pooled as {OTHER}")
            self._pools[key] = self._add_queue(QueueLabel(*key, None), OTHER)
        return self._pools[key]

    def _add_queue(self, label: QueueLabel, name: str) -> tuple[int, int]:
        device = self._device(label.device)
        device.queues.append((label, name))
        return device.index, len(device.queues) - 1

    def _device(self, label: DeviceLabel) -> DeviceIntervals:
        for device in self.devices:
            if device.label == label:
                return device
        self.devices.append(DeviceIntervals(label, len(self.devices), self._lag, self._names))
        return self.devices[-1]
