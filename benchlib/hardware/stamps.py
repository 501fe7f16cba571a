"""A command's device time in ns, for `tune`, `explain`, `replay` and `devices`."""

from __future__ import annotations

from typing import Any

import pyopencl as cl

from benchlib.runtime import ticks
from benchlib.runtime.originals import now_ns, time

MAX_PROBES = 6

_probed: set[int] = set()


def duration_ns(event: Any, queue: Any) -> int:
    """Of a command that has ended, on a queue that is idle and has profiling."""
    difference, address = int(event.profile.end - event.profile.start), queue.device.int_ptr
    unit = ticks.units[address]
    if unit.is_tick is None and address not in _probed:
        _probed.add(address)
        _probe(queue, unit)
    return max(unit.ns(difference), 1)


def _probe(queue: Any, unit: ticks.Unit) -> None:
    """Makes tiny uploads until their stamps have shown the unit. Mostly one does."""
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4)
    for _ in range(MAX_PROBES):
        called = now_ns()
        event = cl.enqueue_copy(queue, buffer, bytes(4), is_blocking=False)
        returned = now_ns()
        event.wait()
        stamps = event.profile.queued, event.profile.submit, event.profile.start, event.profile.end
        unit.observe(called, returned, stamps, now_ns())
        if unit.is_tick is not None:
            return
        time.sleep(2 * ticks.APART_NS / 1e9)
