"""The bytes that a launch must move, and a kernel that does nothing but move them.

Its time is the device's limit for this launch, with its caches and its latency.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from benchlib.explaining.case import Case
from benchlib.explaining.patterns import some_of
from benchlib.explaining.setting import Rewritten, Setting
from benchlib.opencl_c.accesses import Access
from benchlib.opencl_c.syntax import Node
from benchlib.tuning.launch import Choice

GROUP, MANY_ACCESSES = 256, 20


class Footprint(NamedTuple):
    """In bytes, by the number of a buffer's argument. Each byte counts once, and a table that
    all groups share may not count at all."""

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
    """No more than lies between the lowest and the highest address, or than the sample allows."""
    trace, parameters = case.trace, case.anatomy.ingredients.parameters
    groups = some_of(trace.sample.groups, 8 if len(accesses) <= MANY_ACCESSES else 2)
    anyone = groups[0][0]
    first = {trace.start_of(s, anyone): s for s in case.anatomy.storages if s in parameters}
    same = {s: first[trace.start_of(s, anyone)] for s in case.anatomy.storages if s in parameters}
    moved: dict[Node, float] = defaultdict(float)
    halves: dict[Node, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    extents: dict[Node, list[range]] = defaultdict(list)
    for access in accesses:
        total, shares = case.totals[access], Counter[Node]()
        for number, group in enumerate(groups):
            for item in group:
                if addresses := trace.addresses(access, item):
                    shares[storage := same[trace.locate(access, item, addresses[0])[0]]] += 1
                    halves[storage][number % 2].extend(addresses)
        for storage, count in (shares or {same[access.storages[0]]: 1}).items():
            whole = range(case.anatomy.room(storage, case.setting))
            moved[storage] += total.bytes * count / (shares.total() or 1)
            extents[storage].append(whole if access.storages[1:] else total.extent)
    return {
        parameters.index(storage): min(
            int(moved[storage] * _new_share(*halves[storage])),
            _covered(ranges),
            case.anatomy.room(storage, case.setting),
        )
        for storage, ranges in extents.items()
    }


def _new_share(known: list[int], more: list[int]) -> float:
    """Of the touches of further groups, those that go to an address for the first time."""
    known, more = (known, more) if more else ([], known)
    return len({*more} - {*known}) / len(more) if more else 1


def _covered(ranges: list[range]) -> int:
    covered = end = 0
    for each in sorted(ranges, key=lambda each: each.start):
        covered, end = covered + max(each.stop - max(each.start, end), 0), max(each.stop, end)
    return covered


def movers(moved: Footprint, setting: Setting) -> list[Choice]:
    """PoCL is faster with the wide one, and Intel's runtime far slower."""
    return [_mover(moved, length) for length in ([4] if setting.is_gpu else [4, 16])]


def _mover(moved: Footprint, length: int) -> Rewritten:
    type, size = f"uint{length}", 4 * length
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
