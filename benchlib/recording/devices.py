"""The devices and queues of a recording, numbered in the order of their first commands."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import attrs

from benchlib.intercept.records import DeviceLabel, QueueLabel
from benchlib.model.paths import OTHER
from benchlib.recording.busy import BusyTime
from benchlib.recording.window import Group, QueueIndex
from benchlib.runtime.faults import warn_once

MAX_QUEUES = 1_000


@attrs.define
class DeviceTotals:
    label: DeviceLabel
    index: int
    queues: tuple[tuple[QueueLabel, str], ...] = ()
    """Each with the name that it has unless the user gives it one."""
    busy: BusyTime = attrs.Factory(BusyTime)

    def timed_among(self, groups: Iterable[Group]) -> list[Group]:
        return [g for g in groups if g.queue and g.queue.device == self.index and g.is_timed]


class Devices:
    def __init__(self) -> None:
        self.all: list[DeviceTotals] = []
        self.pooled_queues = 0
        self.places: WeakKeyDictionary[QueueLabel, QueueIndex] = WeakKeyDictionary()
        self._queue_count = 0
        self._pools: dict[tuple[DeviceLabel, bool], QueueIndex] = {}

    def locate(self, label: QueueLabel) -> QueueIndex:
        """A queue's index. A new queue gets one."""
        if (place := self.places.get(label)) is None:
            self._queue_count += 1
            if self._queue_count <= MAX_QUEUES:
                place = self._add_queue(label, f"queue {self._queue_count}")
            else:
                place = self._pool(label)
            self.places[label] = place
        return place

    def _pool(self, label: QueueLabel) -> QueueIndex:
        self.pooled_queues += 1
        if (key := (label.device, label.profiling)) not in self._pools:
            warn_once("queues", f"queues past {MAX_QUEUES:,} are pooled as {OTHER}")
            self._pools[key] = self._add_queue(QueueLabel(*key, None), OTHER)
        return self._pools[key]

    def _add_queue(self, label: QueueLabel, name: str) -> QueueIndex:
        device = next((each for each in self.all if each.label == label.device), None)
        if device is None:
            self.all.append(device := DeviceTotals(label.device, len(self.all)))
        device.queues += ((label, name),)
        return QueueIndex(device.index, len(device.queues) - 1)
