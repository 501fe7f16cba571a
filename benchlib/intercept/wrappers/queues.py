"""Holds the events of unfinished commands, and writes their records as they finish."""

from __future__ import annotations

import os
import struct
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import pyopencl as cl

from benchlib.intercept import fold_lock, stream, writer
from benchlib.intercept.records import (
    CALLED,
    EVENT,
    ID,
    MAX_UNFINISHED,
    PACKED,
    RETURNED,
    UNKNOWN_SIZE,
    DeviceLabel,
    Outcome,
    QueueLabel,
    Record,
    Records,
    Site,
)
from benchlib.intercept.wrappers import callers, profiling
from benchlib.model.kinds import COMMAND_TYPES, classify
from benchlib.runtime import ticks
from benchlib.runtime.faults import absorb
from benchlib.runtime.originals import now_ns, time

COLLECT_EVERY = 1024
"""Calls, since most programs never flush."""
POLLED_BY_CALLER = 64
"""After a wait, so that events do not keep their buffers alive. More are left to the collector."""
MAX_BACKLOG = 100_000
MAX_KNOWN_EVENTS = 200_000

_STATUS, _COMPLETE = 0x11D3, 0  # Failures are negative, and earlier states positive.
_QUEUED, _SUBMIT, _START, _END = range(0x1280, 0x1284)
_NO_STAMPS = (0, 0, 0, 0)


Held = tuple[Site, tuple[int, ...], tuple[int, ...], Any]
"""A site, the fields of a record up to its stamps, a wait list and an event. Named tuples would
double the cost of a launch."""


class PendingQueue:
    __slots__ = ("__weakref__", "handle", "held", "label", "unit")
    held: deque[Held]

    def __init__(self, queue: Any) -> None:
        added = profiling.has_it_added(queue)
        properties, flags = queue.properties, cl.command_queue_properties
        self.label = QueueLabel(
            _device_label(queue),
            profiling=bool(properties & flags.PROFILING_ENABLE),
            in_order=not properties & flags.OUT_OF_ORDER_EXEC_MODE_ENABLE,
        )
        self.label.profiling_added = added
        self.unit = ticks.units[self.label.device.address]
        self.unit.note_name(self.label.device.name)
        # A handle of our own: the program's must be released when the program drops it, since
        # that flushes, and it cannot be used after `with queue:` has ended.
        self.handle = cl.CommandQueue.from_int_ptr(queue.int_ptr)
        self.held = deque()

    def admit(self, held: Held, receipt: list[Held]) -> None:
        """Hold a command's event if that will have stamps, and else write its record now.

        It goes on the `receipt` in the same step, with no call at which Ctrl-C could strike.
        """
        site, record, wait_list, _ = held
        if len(_ids) >= MAX_KNOWN_EVENTS:
            _ids.clear()
        _ids[record[EVENT]] = record[ID]
        if (outcome := self._outcome(site)) == "timed":
            self.held += (held,)
            busy[self] = None
        else:
            row = writer.row(site._replace(outcome=outcome), record + _NO_STAMPS, wait_list)
            writer.finished += row
        receipt += (held,)

    def _outcome(self, site: Site) -> Outcome:
        if site.outcome != "timed":
            return site.outcome
        if site.kind == "sync":
            return "sync"
        if not self.label.profiling:
            return "no_profiling"
        return "timed" if len(self.held) < MAX_UNFINISHED else "over_limit"

    def admit_wait(self, site: Site, command: tuple[int, ...], event: Any) -> None:
        """A wait that begins now, out of sight, and ends as the command does."""
        now = now_ns()
        # Until it ends, the place of `returned` holds the time of the command's call.
        record = writer.new_id(), now, command[CALLED], UNKNOWN_SIZE, 0
        if self.label.profiling:
            self.held.append((site, record, (command[ID],), event))
            busy[self] = None
        else:
            writer.write(site, Record(record[ID], now, now), (command[ID],))

    def poll(self, limit: int) -> None:
        """Statuses come first, since asking an unfinished event for a stamp is slow to fail."""
        waiting, rows = self.held, writer.finished
        for _ in range(min(len(waiting), limit)):
            held = waiting[0]
            if (status := held[-1].get_info(_STATUS)) <= _COMPLETE:
                row = _finished(held, status, self.unit)
                del waiting[0]
                rows += row
            elif self.label.in_order:
                return
            else:
                waiting.rotate(-1)
        if not waiting and self in busy:
            del busy[self]


def _finished(held: Held, status: int, unit: ticks.Unit) -> writer.PackedRow:
    site, record, wait_list, event = held
    if status < _COMPLETE:
        return writer.row(site._replace(outcome="failed"), record + _NO_STAMPS, wait_list)
    stamp = event.get_profiling_info
    try:
        stamps = stamp(_QUEUED), stamp(_SUBMIT), stamp(_START), stamp(_END)
    except cl.Error:
        stamps = _NO_STAMPS
    if site.kind == "wait":
        ended = max(record[RETURNED] + unit.ns(stamps[3] - stamps[0]), record[CALLED])
        return writer.row(site, Record(record[ID], record[CALLED], ended), wait_list)
    if unit.is_tick is None and not site.adopted:
        unit.observe(record[CALLED], record[RETURNED], stamps, now_ns(), writer.latest_wait)
    try:
        return site, PACKED.pack(*record, *stamps), wait_list
    except struct.error:  # A stamp has all its bits set.
        return site, PACKED.pack(*record, *_NO_STAMPS), wait_list


def _device_label(queue: Any) -> DeviceLabel:
    try:
        device = queue.device
        names = device.name.strip(), device.platform.name, device.driver_version
        gpu = bool(device.type & cl.device_type.GPU)
        return DeviceLabel(device.int_ptr, *names, device.max_compute_units, gpu)
    except cl.Error as error:  # Its commands are timed all the same.
        absorb(error)
        return DeviceLabel(0, "device", "", "", None)


busy: dict[PendingQueue, None] = {}
"""Those with unfinished commands. Any other lives only as long as its queue's Python objects."""
_by_address: WeakValueDictionary[int, PendingQueue] = WeakValueDictionary()
_ids: dict[int, int] = {}
"""The latest command to have had each event's address."""
_calls = 0


def pending_queue(queue: Any) -> PendingQueue:
    if (found := known_queue(queue)) is None:
        address = queue.int_ptr
        found = _by_address.get(address) or _by_address.setdefault(address, PendingQueue(queue))
        queue._benchlib = found
    return found


def known_queue(queue: Any) -> PendingQueue | None:
    """Without touching the queue, which warns once `with queue:` has ended."""
    found = getattr(queue, "_benchlib", None)
    return found if isinstance(found, PendingQueue) else None


def some_busy() -> list[PendingQueue]:
    return list(busy)[:4]  # Copied in one step, since any thread may add to it.


def plain(event: Any) -> Any:
    """An event that we may hold.

    A copy's own event pins its host array and waits in its destructor, which programs rely on. So
    the program must stay its only owner.
    """
    if event is None or type(event) is cl.Event:
        return event
    return cl.Event.from_int_ptr(event.int_ptr)


def is_running(event: Any) -> bool:
    return bool(event.get_info(_STATUS) > _COMPLETE)


def ids_of(events: object) -> tuple[int, ...]:
    if not events or not isinstance(events, list | tuple):
        return ()
    known = (_ids.get(e.int_ptr) for e in events if type(e) in (cl.Event, cl.NannyEvent))
    return tuple(filter(None, known))


def after_call(*awaited: PendingQueue | None, waited: bool = False) -> None:
    """The little bookkeeping that the program's own thread does."""
    global _calls
    _calls += 1
    due = _calls % COLLECT_EVERY == 0 or (waited and stream.settings.eager)
    for queue in filter(None, awaited):
        if stream.settings.eager or len(queue.held) > POLLED_BY_CALLER:
            due = True
        elif queue.held:
            try:
                fold_lock.run_locked(partial(queue.poll, POLLED_BY_CALLER), wait=False)
            except Exception as error:
                absorb(error)
    if due:
        stream.collect_soon()
        if len(writer.finished) > 3 * MAX_BACKLOG:
            time.sleep(0.01)  # Many threads leave the collector too little of the GIL.


class WrapperSource:
    def take(self, pending: bool) -> tuple[list[Records], list[Records]]:
        for queue in list(busy):
            queue.poll(MAX_UNFINISHED * 2)
        return [], writer.group(
            (site._replace(outcome="pending"), PACKED.pack(*record, *_NO_STAMPS), ())
            for queue in list(busy)
            for at, (site, record, _, _) in enumerate(queue.held.copy())
            if pending or at == 0 or site.kind == "wait"
        )

    def flush(self) -> None:
        for queue in list(busy):
            with suppress(cl.Error):  # A broken queue's commands show as failed or pending.
                _flush(queue.handle)

    def find(self, event: Any) -> int | None:
        address = event.int_ptr
        for queue in list(busy):
            for _, record, _, _ in reversed(queue.held.copy()):
                if record[EVENT] == address:
                    return record[ID]
        return None

    def adopt(self, event: Any) -> int | None:
        if (caller := callers.current()) is None:
            return None
        queue = pending_queue(event.command_queue)
        type = COMMAND_TYPES.get(event.command_type, "UNKNOWN")
        site = Site(caller, *classify(type), type, queue=queue.label, adopted=True)
        record = writer.new_id(), now_ns(), now_ns(), UNKNOWN_SIZE, event.int_ptr
        queue.admit((site, record, (), plain(event)), [])
        after_call()
        return record[ID]

    def label(self, queue: Any) -> QueueLabel:
        return pending_queue(queue).label


_flush = cl.CommandQueue.flush


def _disown_in_child() -> None:
    """Inherited events never progress, and even releasing one can hang on a driver's lock."""
    if busy:
        import ctypes

        inherited = [(queue.handle, queue.held) for queue in busy]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
        for queue in busy:
            queue.held = deque()
        busy.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_in_child)
