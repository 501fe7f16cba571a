"""Which launches are worth capturing and keeping, while nobody knows how the run will go on.

A kernel's first launch is kept, its largest, those with an unusual scalar, and for each of its
costliest sizes the one that stands for the most time. The others are spare ones, to check a change
on. All are kept while time and room allow, and then they are thinned out.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from heapq import nlargest
from math import prod
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from benchlib.tuning.launch import Size

MAX_TUNED = 3
LEAST_SHARE = 0.1
"""Of all kernels' time, for a kernel to be tuned unasked."""
MAX_KERNELS, MAX_SIZES = 8, 3
MAX_SPARES, MAX_SPARE_BYTES, MAX_UNUSUAL = 256, 64_000_000, 2
"""Of each kernel. So many unusual launches may be of any size."""
SMALL_BYTES = 8_000_000
"""Further unusual launches may be so large. There is at most one for each parameter."""
EXTRA_SHARE, LEAST_EXTRA_NS = 0.2, 1_000_000_000
"""What capturing may take, beyond the launches that will be tuned: of the program's own time."""
FOR_ALL, FOR_SPARES = 0.4, 0.8
"""Until so much of that is spent, every launch is captured, and then spare ones in steps."""
STEP = 1.125
"""For a step, a launch must be so many times as late, or as large, as those that were captured."""

_total_ns = attrgetter("total_ns")


class Captured(NamedTuple):
    folder: Path
    variant: Variant
    position: int
    """Among all of the kernel's launches, from 1."""
    weight_ns: int
    """Its duration, times its number: a late one stands for more launches, unless it is idle."""
    nbytes: int
    cost_ns: int
    """What capturing it took."""
    on_zeros: bool = False
    is_unusual: bool = False


@attrs.define(eq=False)
class Kernel:
    """One kernel of one program."""

    name: str
    launches: int = 0
    sizes: int = 0
    tried_at: int = 0
    nbytes: int = 0
    """The position and the size of the latest launch that was captured."""
    total_ns: int = 0
    """An estimate, from the launches that were timed."""
    captures: list[Captured] = attrs.Factory(list)
    """But for the spare ones."""
    typical: dict[Variant, Captured] = attrs.Factory(dict)
    spares: list[Captured] = attrs.Factory(list)
    spare_bytes: int = 0

    @property
    def wants_spare(self) -> bool:
        """Without room, only if it is as far from the one before as those that are kept."""
        if len(self.spares) < MAX_SPARES and self.spare_bytes + self.nbytes <= MAX_SPARE_BYTES:
            return True
        is_far = (self.launches - self.tried_at) * len(self.spares) >= self.launches
        return is_far and self.nbytes <= MAX_SPARE_BYTES

    def keep(self, captured: Captured) -> None:
        if captured.position > 1:  # The first may be a warm-up.
            self._note_if_typical(captured)
        rivals = [*self.captures, captured]
        unusual = [each for each in rivals if each.is_unusual]
        needed = {
            *(each for each in rivals if each.position == 1),
            *unusual[:MAX_UNUSUAL],
            *(each for each in unusual if each.nbytes <= SMALL_BYTES),
            *self.typical.values(),
        }
        needed.add(max(rivals, key=lambda each: (each.variant.items, each in needed)))
        self.captures = [each for each in rivals if each in needed]
        for each in {*rivals} - needed:
            self._spare(each)

    def _note_if_typical(self, captured: Captured) -> None:
        """Results on zeros say little, as all may be zero too."""
        old = self.typical.setdefault(captured.variant, captured)
        if (old.on_zeros, captured.weight_ns) > (captured.on_zeros, old.weight_ns):
            self.typical[captured.variant] = captured
        if len(self.typical) > MAX_SIZES:
            del self.typical[min(self.typical, key=_total_ns)]

    def _spare(self, captured: Captured) -> None:
        """To make room, it drops those whose loss leaves the smallest gap."""
        if captured.nbytes > MAX_SPARE_BYTES:
            _delete(captured)
            return
        self.spares = sorted([*self.spares, captured], key=attrgetter("position"))
        self.spare_bytes += captured.nbytes
        while len(self.spares) > MAX_SPARES or self.spare_bytes > MAX_SPARE_BYTES:
            positions = [0, *(each.position for each in self.spares)]
            gaps = list(map(int.__sub__, positions[2:], positions))
            _delete(dropped := self.spares.pop(gaps.index(min(gaps))))
            self.spare_bytes -= dropped.nbytes

    def drop_all(self) -> None:
        for each in *self.captures, *self.spares:
            _delete(each)
        self.captures, self.typical, self.spares, self.spare_bytes = [], {}, [], 0


@attrs.define(eq=False)
class Variant:
    """A kernel at one pair of sizes."""

    kernel: Kernel
    items: int
    launches: int = 0
    seen_at: int = 0
    tried_at: int = 0
    """The numbers of the latest launches that were timed, and captured."""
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
        self.waited_ns = 0
        """For captured launches to end, while the program might have gone on."""
        self._needed_ns = 0
        """What it took to capture the launches that will be tuned."""

    def count(self, kernel: tuple[str, Any], sizes: tuple[Size, Any], launches: int) -> Variant:
        """A kernel goes by its name and its program. The global size is the first of two."""
        if (found := self.variants.get((kernel, sizes))) is None:
            owner = self.kernels.setdefault(kernel, Kernel(kernel[0]))
            found = self.variants[kernel, sizes] = Variant(owner, prod(sizes[0]))
            owner.sizes += 1
        found.launches += launches
        found.kernel.launches += launches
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
        is_tuned = any(kernel.name == leader.name for leader in leaders)
        if not is_tuned and _is_out(kernel, self._kept, MAX_KERNELS):
            return False
        cost_ns = max((each.cost_ns for each in kernel.captures), default=0)
        spent = _share(spent_ns + cost_ns - self._needed_ns, own_ns)
        is_due &= not _is_out(variant, kernel.typical, MAX_SIZES)
        is_due &= variant.launches > 1 or kernel.sizes <= 2 * MAX_SIZES
        is_largest = all(variant.items >= STEP * each.variant.items for each in kernel.captures)
        if kernel.nbytes > SMALL_BYTES:
            is_unusual &= sum(each.is_unusual for each in kernel.captures) < MAX_UNUSUAL
        if is_due or is_largest or is_unusual:
            return spent <= 1
        is_late = is_tuned and kernel.launches >= STEP * kernel.tried_at
        has_time = spent <= FOR_SPARES if is_late else self.has_time_for_all(spent_ns, own_ns)
        return has_time and kernel.wants_spare

    def has_time_for_all(self, spent_ns: int, own_ns: int) -> bool:
        spent = _share(spent_ns - self._needed_ns, own_ns)
        return spent <= FOR_ALL and _share(self.waited_ns, own_ns) <= 1

    def _leaders(self) -> list[Kernel]:
        costliest = nlargest(MAX_TUNED, list(self.kernels.values()), _total_ns)
        least_ns = max(LEAST_SHARE * sum(map(_total_ns, costliest)), 1)
        return [kernel for kernel in costliest if kernel.total_ns >= least_ns]

    def keep(self, captured: Captured) -> None:
        """Deletes the folders that are then no longer wanted."""
        captured.variant.kernel.keep(captured)
        self._kept.add(captured.variant.kernel)
        leaders = self._leaders()
        self._needed_ns = sum(each.cost_ns for leader in leaders for each in leader.captures)
        if len(self._kept) > MAX_KERNELS:
            tuned = {leader.name for leader in leaders}  # An edit must suit their other builds too.
            cheapest = min(self._kept, key=lambda each: (each.name in tuned, each.total_ns))
            self._kept.remove(cheapest)
            cheapest.drop_all()


def _share(ns: int, own_ns: int) -> float:
    """Of the time that capturing may take."""
    return ns / max(EXTRA_SHARE * own_ns, LEAST_EXTRA_NS)


def _delete(captured: Captured) -> None:
    shutil.rmtree(captured.folder, ignore_errors=True)


def _is_out(one: Kernel | Variant, rivals: Iterable[Kernel | Variant], places: int) -> bool:
    """Never one that has yet to be timed."""
    return one.total_ns > 0 and sum(rival.total_ns > one.total_ns for rival in rivals) >= places
