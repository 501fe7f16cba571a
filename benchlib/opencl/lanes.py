"""A lane is an OpenCL queue as benchlib sees it: its label and its unfinished commands."""

from __future__ import annotations

import os
from typing import Any
from weakref import WeakValueDictionary

import pyopencl as cl

from benchlib.record.commands import Command
from benchlib.record.index import Index
from benchlib.record.ledger import DeviceLabel, QueueLabel

MAX_PENDING = 100_000
"""For each queue. A held event costs up to 2 kB in the driver."""


class Lane:
    __slots__ = ("__weakref__", "credit", "index", "label", "pending", "queue")

    def __init__(self, queue: Any) -> None:
        device, properties, flags = queue.device, queue.properties, cl.command_queue_properties
        self.label = QueueLabel(
            DeviceLabel(
                device.int_ptr, device.name.strip(), device.platform.name, device.driver_version
            ),
            profiling=bool(properties & flags.PROFILING_ENABLE),
            in_order=not properties & flags.OUT_OF_ORDER_EXEC_MODE_ENABLE,
        )
        # A handle of our own: the program's must be released when the program drops it, since
        # that flushes, and it cannot be used after `with queue:` has ended.
        self.queue = cl.CommandQueue.from_int_ptr(queue.int_ptr)
        self.pending: list[Command] = []
        self.index = Index(lambda command: command.event and command.event.int_ptr)
        self.credit = 0
        """How many statuses an out-of-order lane may read; see `fold`."""


busy: dict[Lane, None] = {}
"""The lanes with pending commands. Any other lives only as long as its queue's Python objects."""
_by_address: WeakValueDictionary[int, Lane] = WeakValueDictionary()


def lane_of(queue: Any) -> Lane:
    lane: Lane | None = getattr(queue, "_benchlib", None)
    if lane is None:
        address = queue.int_ptr
        lane = _by_address.get(address) or _by_address.setdefault(address, Lane(queue))
        queue._benchlib = lane
    return lane


def _disown_in_child() -> None:
    """Inherited events never progress, and even releasing one can hang on a driver's lock."""
    if busy:
        import ctypes

        inherited = [(lane.queue, lane.pending) for lane in busy]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
        for lane in busy:
            lane.pending = []
        busy.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_in_child)
