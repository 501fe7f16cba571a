"""The bytes that a launch must move, and a kernel that does nothing but move them.

Its time is the device's limit for this launch, with its caches and its latency.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from benchlib.explaining.accesses import Access
from benchlib.explaining.case import Case
from benchlib.explaining.patterns import evenly
from benchlib.explaining.setting import Rewritten, Setting
from benchlib.opencl_c.syntax import Node

GROUP = 256


class Footprint(NamedTuple):
    """In bytes, by the number of a buffer's argument. Each byte counts once."""

    loaded: dict[int, int]
    stored: dict[int, int]

    @property
    def size(self) -> int:
        return sum(self.loaded.values()) + sum(self.stored.values())


def all_buffers(setting: Setting) -> Footprint:
    return Footprint({at: a.size for at, a in enumerate(setting.arguments) if a.is_buffer}, {})


def footprint(case: Case) -> Footprint:
    accesses = [access for access in case.accesses if access.space == "global"]
    return Footprint(
        _touched(case, [access for access in accesses if access.loads]),
        _touched(case, [access for access in accesses if access.stores]),
    )


def _touched(case: Case, accesses: list[Access]) -> dict[int, int]:
    """No more than lies between the lowest and the highest address, or than the sample's share
    of distinct addresses allows."""
    trace, parameters = case.trace, case.anatomy.ingredients.parameters
    items = [item for group in evenly(trace.sample.groups, 2) for item in group]
    first = {trace.start_of(s, items[0]): s for s in case.anatomy.storages if s in parameters}
    moved: dict[Node, float] = defaultdict(float)
    seen: dict[Node, list[int]] = {}
    extents: dict[Node, list[range]] = {}
    for access in accesses:
        total, shares = case.totals[access], Counter[Node]()
        for item in items:
            if addresses := trace.addresses(access, item):
                shares[storage := trace.locate(access, item, addresses[0])[0]] += 1
                seen.setdefault(first[trace.start_of(storage, item)], []).extend(addresses)
        for storage, count in (shares or {access.storages[0]: 1}).items():
            whole = range(case.anatomy.room(storage, case.setting))
            storage = first[trace.start_of(storage, items[0])]  # One may be given twice.
            moved[storage] += total.bytes * count / (shares.total() or 1)
            extents.setdefault(storage, []).append(whole if access.storages[1:] else total.extent)
    found = {}
    for storage, ranges in extents.items():
        addresses, room = seen.get(storage, [0]), case.anatomy.room(storage, case.setting)
        distinct = int(moved[storage] * len(set(addresses)) / len(addresses))
        found[parameters.index(storage)] = min(distinct, _covered(ranges), room)
    return found


def _covered(ranges: list[range]) -> int:
    covered = end = 0
    for each in sorted(ranges, key=lambda each: each.start):
        covered, end = covered + max(each.stop - max(each.start, end), 0), max(each.stop, end)
    return covered


def mover(moved: Footprint, setting: Setting) -> Rewritten:
    type, size = ("uint4", 16) if setting.is_gpu else ("uint16", 64)
    buffers = tuple(sorted({*moved.loaded, *moved.stored}))
    items = max([1, *(n // size for side in moved for n in side.values())])
    lines = [
        "kernel void move(global ulong *scratch, uint zero",
        *(f", global {type} *b{at}" for at in buffers),
        f") {{ size_t i = get_global_id(0); {type} v = (uint)i;",
        *(f"if (i < {n // size}) v ^= b{at}[i];" for at, n in moved.loaded.items()),
        *(f"if (i < {n // size}) b{at}[i] = v;" for at, n in moved.stored.items()),
        "if (all(v == 0x9E3779B9 + zero)) *scratch = 1; }",  # Or the loads would be dropped.
    ]
    whole = (items + -items % GROUP,)
    return Rewritten("", whole, (GROUP,), source="\n".join(lines), takes=buffers)
