"""Estimates benchlib's own part in an account's time.

Timing the hot path in place would disturb the books. So its costs are known from
tests/benchmarks/overhead.py as multiples of an empty Python `with` block, and only that
yardstick is timed on the machine at hand.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import nullcontext
from functools import cache

from benchlib.model.account import Operation
from benchlib.record.books import Options, Tally
from benchlib.record.compiled import core

INSIDE, OUTSIDE = (0.35, 0.55) if core else (2.0, 5.0)
"""The parts of a block's cost that go to its own account, and to the enclosing one."""
CPU_CLOCK = 2.5
LAUNCH = 7.0 if core else 30.0
OTHER_COMMAND = 25.0
WAIT = 30.0


def estimate_ns(options: Options, tally: Tally, operations: Iterable[Operation]) -> int:
    if options.clock is not time.perf_counter_ns:
        return 0
    cpu = CPU_CLOCK * options.cpu
    units = tally.stays * (INSIDE + cpu) + tally.nested * (OUTSIDE + cpu) + tally.waits * WAIT
    units += sum(op.count * (LAUNCH if op.kind == "kernel" else OTHER_COMMAND) for op in operations)
    return round(units * yardstick_ns())


@cache
def yardstick_ns() -> float:
    def once() -> float:
        start = time.perf_counter_ns()
        for _ in range(100):
            with nullcontext():
                pass
        return (time.perf_counter_ns() - start) / 100

    return min(once() for _ in range(5))
