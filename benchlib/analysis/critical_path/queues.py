"""The queues of a graph that is being built: what a new command or a wait comes after."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections import deque
from collections.abc import Iterable

import attrs

from benchlib.analysis.critical_path.draft import Draft
from benchlib.model.device import Device

BLOCKED_CALL_NS = 200_000
"""An enqueue or a start that took this long, and came as a command ended, was waiting for it."""
MAX_RECENT = 8


@attrs.define(eq=False)
class Queue:
    device: int
    in_order: bool
    barrier: list[int] = attrs.Factory(list)
    """The node that every later command comes after, once there is one."""
    since_barrier: list[int] = attrs.Factory(list)
    ends: list[int] = attrs.Factory(list)
    """The nodes at which its commands ended, in order of time."""

    def everything(self) -> list[int]:
        return self.since_barrier or self.barrier


class Queues:
    def __init__(self, draft: Draft, devices: Iterable[Device]) -> None:
        self._draft, self._moment_of = draft, draft.moments.__getitem__
        self._gathering = draft.new_latencies()
        self.by_index = {
            (d, q): Queue(d, queue.in_order is not False)
            for d, device in enumerate(devices)
            for q, queue in enumerate(device.queues)
        }
        self._ends: dict[int, list[int]] = {device: [] for device, _ in self.by_index}
        """As a queue's, for each device."""
        self.recent: deque[Queue] = deque(maxlen=MAX_RECENT)
        self.compete = len(self.by_index) > 1 or not all(q.in_order for q in self.by_index.values())
        """Whether commands can compete for a device."""

    def add_command(self, queue: Queue, end: int) -> None:
        if queue not in self.recent:
            self.recent.append(queue)
        if queue.in_order:
            queue.barrier = [end]
        else:
            queue.since_barrier.append(end)
        moments = self._draft.moments
        for ends in (queue.ends, self._ends[queue.device]):
            if ends and moments[ends[-1]] > moments[end]:
                insort(ends, end, key=self._moment_of)
            else:
                ends.append(end)

    def drained(self, queue: Queue, subject: int) -> list[int]:
        """One node after all that the queue holds, which keeps the number of edges linear."""
        if len(queue.since_barrier) > 1:
            queue.since_barrier = [self.as_soon_as(queue.since_barrier, subject)]
        return queue.everything()[:]

    def as_soon_as(self, nodes: list[int], subject: int) -> int:
        moment = max(map(self._moment_of, nodes))
        return self._draft.after_all(None, nodes, moment, (subject, 0, subject), self._gathering)

    def are_busy(self, moment: int) -> bool:
        return any(ends and self._moment_of(ends[-1]) > moment for ends in self._ends.values())

    def last_end(self, moment: int, ends: list[int] | None = None) -> int:
        """Of these ends or else of all, the latest to have come by then, or the first node."""
        if ends is None:
            return self._draft.latest([0, *(self.last_end(moment, e) for e in self._ends.values())])
        ended = bisect_right(ends, moment, key=self._moment_of)
        return ends[ended - 1] if ended else 0

    def held_up_by(self, moment: int, before: list[int], device: int | None = None) -> list[int]:
        """The end of a command that came just before a long overdue step, and so held that up.

        A device has room for only so many, and NVIDIA ends one thread's wait with another's.
        """
        if moment - max(map(self._moment_of, before)) <= 2 * BLOCKED_CALL_NS:
            return []
        end = self.last_end(moment, None if device is None else self._ends[device])
        return [end] if moment - self._moment_of(end) < BLOCKED_CALL_NS else []
