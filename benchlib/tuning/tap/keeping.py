"""Which launches are worth capturing and keeping, while nobody knows how the run will go on.

A kernel's first launch is kept, and for each of its costliest sizes the one that stands for the
most time. Spare ones, to check a change on, are those with an unusual scalar and many small ones.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from heapq import nlargest
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import attrs

MAX_TUNED = 3
LEAST_SHARE = 0.1
"""Of all kernels' time, for a kernel to be tuned unasked."""
MAX_KERNELS, MAX_SIZES = 8, 3
MAX_SPARES, MAX_SPARE_BYTES, MAX_UNUSUAL = 128, 64_000_000, 2
"""Of each kernel. So many unusual launches may be of any size."""
EXTRA_SHARE, LEAST_EXTRA_NS = 0.2, 1_000_000_000
"""What capturing may take, beyond the launches that will be tuned: of the program's own time."""

_total_ns = attrgetter("total_ns")


class Captured(NamedTuple):
    folder: Path
    weight_ns: int
    """Its duration, times its number: a late one stands for more launches, unless it is idle."""
    on_zeros: bool
    nbytes: int
    cost_ns: int = 0
    """What capturing it took."""


@attrs.define(eq=False)
class Kernel:
    """One kernel of one program."""

    total_ns: int = 0
    """An estimate, from the launches that were timed."""
    first: Captured | None = None
    typical: dict[Variant, Captured] = attrs.Factory(dict)
    unusual: list[Captured] = attrs.Factory(list)
    spares: list[Captured] = attrs.Factory(list)
    is_new: bool = True

    def has_room_for(self, nbytes: int) -> bool:
        total = sum(spare.nbytes for spare in self.spares) + nbytes
        return len(self.spares) < MAX_SPARES and total <= MAX_SPARE_BYTES

    def spare(self, captured: Captured | None) -> None:
        if captured and self.has_room_for(captured.nbytes):
            self.spares.append(captured)
        elif captured:
            _delete(captured)

    @property
    def captures(self) -> list[Captured]:
        """But for the spare ones."""
        return list(filter(None, [self.first, *self.typical.values(), *self.unusual]))


@attrs.define(eq=False)
class Variant:
    """A kernel at one pair of sizes."""

    kernel: Kernel
    launches: int = 0
    seen_at: int = 0
    tried_at: int = 0
    """The numbers of the latest launches that were timed, and captured."""
    nbytes: int = 0
    total_ns: int = 0
    latest_ns: int = 0
    skipped: int = 0
    skipped_ns: int = 0
    kind: int = 0
    """As native/tap.c knows it."""

    def add_time(self, ns: int, stands_for: int = 1, skipped: int = 0) -> None:
        """Of a launch. Those skipped before it count as short as it, or as the one before them."""
        self.total_ns += ns * stands_for
        self.kernel.total_ns += ns * stands_for
        self.skipped += skipped
        self.skipped_ns += skipped * min(ns, self.latest_ns or ns)
        self.latest_ns = ns


class Keeping:
    def __init__(self) -> None:
        self.kernels: dict[Any, Kernel] = {}
        self.variants: dict[tuple[Any, Any], Variant] = {}
        self._kept: set[Kernel] = set()

    def variant(self, kernel: object, sizes: object) -> Variant:
        if (found := self.variants.get((kernel, sizes))) is None:
            found = self.variants[kernel, sizes] = Variant(
                self.kernels.setdefault(kernel, Kernel())
            )
        return found

    @property
    def has_free_place(self) -> bool:
        """For another kernel."""
        return len(self._kept) < MAX_KERNELS

    def wants(self, variant: Variant, is_unusual: bool, spent_ns: int, own_ns: int) -> bool:
        """Whether to capture its next launch. The times are those of capturing and the program."""
        kernel, leaders = variant.kernel, self._leaders()
        is_due = variant.launches >= 2 * variant.tried_at
        is_missed = variant not in kernel.typical and 2 * variant.total_ns > kernel.total_ns
        if (
            is_due
            and kernel in leaders
            and (not kernel.captures or (is_missed and kernel is leaders[0]))
        ):
            return True
        if _is_out(kernel, self._kept, MAX_KERNELS):
            return False
        spent_ns -= sum(each.cost_ns for leader in leaders for each in leader.captures)
        spent_ns += max((each.cost_ns for each in kernel.captures), default=0)
        extra_ns = max(EXTRA_SHARE * own_ns, LEAST_EXTRA_NS)
        is_due &= not _is_out(variant, kernel.typical, MAX_SIZES)
        if is_due or (is_unusual and len(kernel.unusual) < MAX_UNUSUAL):
            return spent_ns <= extra_ns
        return spent_ns <= extra_ns / 2 and kernel.has_room_for(variant.nbytes)

    def _leaders(self) -> list[Kernel]:
        costliest = nlargest(MAX_TUNED, list(self.kernels.values()), _total_ns)
        least_ns = max(LEAST_SHARE * sum(map(_total_ns, costliest)), 1)
        return [kernel for kernel in costliest if kernel.total_ns >= least_ns]

    def would_keep(self, variant: Variant, captured: Captured, is_unusual: bool) -> bool:
        kernel = variant.kernel
        return is_unusual or kernel.has_room_for(captured.nbytes) or _is_typical(captured, variant)

    def keep(self, variant: Variant, captured: Captured, is_first: bool, is_unusual: bool) -> None:
        """Deletes the folders that are then no longer wanted."""
        kernel = variant.kernel
        if is_first:
            kernel.first = captured
        elif is_unusual and len(kernel.unusual) < MAX_UNUSUAL:
            kernel.unusual.append(captured)
        elif _is_typical(captured, variant):
            kernel.spare(kernel.typical.get(variant))
            kernel.typical[variant] = captured
        else:
            kernel.spare(captured)
        if len(kernel.typical) > MAX_SIZES:
            kernel.spare(kernel.typical.pop(min(kernel.typical, key=_total_ns)))
        self._kept.add(kernel)
        if len(self._kept) > MAX_KERNELS:
            self._kept.remove(cheapest := min(self._kept, key=_total_ns))
            for each in *cheapest.captures, *cheapest.spares:
                _delete(each)
            cheapest.first, cheapest.typical, cheapest.unusual, cheapest.spares = None, {}, [], []


def _is_typical(captured: Captured, variant: Variant) -> bool:
    """More so than the one that is kept. Results on zeros say little, as all may be zero too."""
    old = variant.kernel.typical.get(variant)
    return not old or (old.on_zeros, captured.weight_ns) > (captured.on_zeros, old.weight_ns)


def _delete(captured: Captured) -> None:
    shutil.rmtree(captured.folder, ignore_errors=True)


def _is_out(one: Kernel | Variant, rivals: Iterable[Kernel | Variant], places: int) -> bool:
    """Never one that has yet to be timed."""
    return one.total_ns > 0 and sum(rival.total_ns > one.total_ns for rival in rivals) >= places
