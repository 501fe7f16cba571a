"""Which processes of a merged snapshot make up one run, and which are repeats of it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain

from benchlib.model.process import Process
from benchlib.model.sums import grouped

Run = list[Process]
"""A program with its ranks and its children."""


def runs_of(processes: Iterable[Process]) -> list[Run] | None:
    """The processes grouped into like runs, or None if they do not divide so evenly."""
    by_start = sorted(processes, key=lambda p: (start_s(p) or 0, p.pid or 0))
    ranks = grouped(by_start, lambda process: process.rank).values()
    roles = grouped(chain(*map(waves, ranks)), lambda run: (run[0].rank, script_of(run[0])))
    if len({len(families) for families in roles.values()}) != 1:
        return None
    runs = [list(chain(*families)) for families in zip(*roles.values(), strict=True)]
    return runs if len(set(map(len, runs))) == 1 else None


def waves(processes: list[Process]) -> Iterator[Run]:
    """Each process with those that started while it was running."""
    family = processes[:1]
    for process in processes[1:]:
        if started_during(process, family[0]):
            family.append(process)
        else:
            yield family
            family = [process]
    yield family


def started_during(later: Process, earlier: Process) -> bool:
    first, second = start_s(earlier), start_s(later)
    if first is None or second is None or (later.host, later.pid) == (earlier.host, earlier.pid):
        return False
    return second < first + (earlier.elapsed_ns or 0) / 1e9


def script_of(process: Process) -> str:
    return os.path.basename("".join(process.argv[:1]))


def start_s(process: Process) -> float | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(process.started or "").timestamp()
    return None
