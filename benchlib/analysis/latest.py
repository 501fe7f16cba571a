"""A cache for costly analyses, which a report's parts and outputs all ask of one snapshot."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

from benchlib.model.snapshot import Snapshot

T = TypeVar("T")


def cache_latest(function: Callable[[Snapshot], T]) -> Callable[[Snapshot], T]:
    """Cache the result for the latest snapshot, for as long as its timeline lives.

    A copy whose process has only gained labels counts as the same snapshot.
    """
    latest: list[tuple[weakref.ref[object], object, T]] = []

    @functools.wraps(function)
    def remembered(snapshot: Snapshot) -> T:
        clocks = [
            (process.id, process.elapsed_ns, process.thread) for process in snapshot.processes
        ]
        basis = clocks, snapshot.devices, snapshot.accounts, snapshot.lines, snapshot.builds
        for timeline, its_basis, known in latest:
            if timeline() is snapshot.timeline and its_basis == basis:
                return known
        result = function(snapshot)
        if snapshot.timeline.commands:  # Other timelines may be shared, and live for ever.
            latest[:] = [(weakref.ref(snapshot.timeline, lambda _: latest.clear()), basis, result)]
        return result

    return remembered
