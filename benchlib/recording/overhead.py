"""Estimates benchlib's own part in an account's time.

Timing the hot path in place would disturb the figures. So its costs are known from
tests/benchmarks/overhead.py as multiples of an empty Python `with` block, and only that
yardstick is timed on the machine at hand. Folding, and polling a GPU, are timed as they run.
"""

from __future__ import annotations

from contextlib import nullcontext
from functools import cache

from benchlib.accounts.core import core
from benchlib.accounts.totals import AccountTotals, AccountTree
from benchlib.intercept.attach import sources_in_use
from benchlib.intercept.stream import spent
from benchlib.runtime.originals import now_ns

INSIDE, OUTSIDE = (0.35, 0.55) if core else (2.0, 5.0)
"""The parts of a block's cost that go to its own account, and to the enclosing one."""
CPU_CLOCK = 2.5
BY_LAYER, BY_WRAPPERS = 5.0, 40.0
"""A command, a wait, or an object's making or release."""


def blocks_ns(totals: AccountTotals) -> int:
    """What its own blocks, and those entered from it, have added to an account."""
    if not totals.tree.real_time:
        return 0
    cpu = CPU_CLOCK * totals.tree.cpu
    units = totals.ended * (INSIDE + cpu) + totals.nested * (OUTSIDE + cpu)
    return round(units * yardstick_ns())


def per_call_ns(tree: AccountTree) -> int:
    units = BY_WRAPPERS if "wrappers" in sources_in_use() else BY_LAYER
    collecting_ns = (spent.background_ns + spent.gpu_polling_ns) / max(spent.records, 1)
    return round(units * yardstick_ns() + collecting_ns) if tree.real_time else 0


@cache
def yardstick_ns() -> float:
    def once() -> float:
        start = now_ns()
        for _ in range(100):
            with nullcontext():
                pass
        return (now_ns() - start) / 100

    return min(once() for _ in range(5))
