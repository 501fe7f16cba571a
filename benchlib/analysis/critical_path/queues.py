"""The queues of a graph that is being built: what a new command or a wait comes after."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections import deque
from collections.abc import Iterable

import attrs

from benchlib.analysis.critical_path.nodes import Graph
from benchlib.model.device import Device

BLOCKED_CALL_NS = 200_000
"""An enqueue or a start that took this long, and came as a command ended, was waiting for it."""
MAX_RECENT = 8


@attrs.define(eq=False)
class Queue:
    device: int
    in_order: bool
    barrier: int = 0
    """The node that every later command comes after."""
    drained: int = 0
    """The node at which all its commands so far have ended."""
    ends: list[int] = attrs.Factory(list)
    """The nodes at which its commands ended, in order of time."""


class Queues:
    def __init__(self, graph: Graph, devices: Iterable[Device]) -> None:
        self._graph, self._moment_of = graph, graph.moments.__getitem__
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

    def add(self, queue: Queue, end: int, is_barrier: bool = False) -> None:
        """Take in the node at which a command or a marker ended."""
        if queue not in self.recent:
            self.recent.append(queue)
        queue.drained = end if queue.in_order else self._graph.after_all((queue.drained, end))
        if queue.in_order or is_barrier:
            queue.barrier = end

    def note_end(self, queue: Queue, end: int) -> None:
        moments = self._graph.moments
        for ends in (queue.ends, self._ends[queue.device]):
            if ends and moments[ends[-1]] > moments[end]:
                insort(ends, end, key=self._moment_of)
            else:
                ends.append(end)

    def ended_by(self, moment: int, queues: Iterable[Queue]) -> list[int]:
        """For each queue, a node after those of its commands that had ended by then."""
        return [
            q.drained if self._moment_of(q.drained) <= moment else self.last_end(moment, q.ends)
            for q in queues
        ]

    def are_busy(self, moment: int) -> bool:
        return any(ends and self._moment_of(ends[-1]) > moment for ends in self._ends.values())

    def last_end(self, moment: int, ends: list[int] | None = None) -> int:
        """Of these ends or else of all, the latest to have come by then, or the first node."""
        if ends is None:
            return self._graph.latest([0, *(self.last_end(moment, e) for e in self._ends.values())])
        ended = bisect_right(ends, moment, key=self._moment_of)
        return ends[ended - 1] if ended else 0

    def or_held_up(self, moment: int, own: int, other: int, device: int | None = None) -> int:
        """`other`, with the end of any command just before a step that was long overdue by then.

        A device has room for only so many, and NVIDIA ends one thread's wait with another's.
        """
        late_ns = moment - max(self._moment_of(own), self._moment_of(other))
        if late_ns <= 2 * BLOCKED_CALL_NS:
            return other
        end = self.last_end(moment, None if device is None else self._ends[device])
        held_up = moment - self._moment_of(end) < max(BLOCKED_CALL_NS, late_ns / 10)
        return self._graph.after_all((other, end)) if held_up else other
