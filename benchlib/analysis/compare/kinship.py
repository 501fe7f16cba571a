"""Which processes one command started, in which order, and which of them share a clock."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from benchlib.analysis.compare.repeats import Run, start_s, started_during, waves
from benchlib.model.process import Process
from benchlib.model.sums import grouped


def separate_runs(processes: Iterable[Process]) -> list[Run]:
    """The processes by the start of a command that they belong to, the earliest first."""
    runs: list[Run] = []
    by_id: dict[str, Run] = {}
    by_pid: dict[tuple[str, int | None], tuple[Process, Run]] = {}
    jobs: dict[object, tuple[set[object], Run]] = {}
    for process in sorted(processes, key=lambda p: (start_s(p) or 0, p.pid or 0)):
        run = by_id.get(process.run.id) if process.run else None
        parent, parents_run = by_pid.get((process.host, process.parent_pid), (None, None))
        if run is None and parent and started_during(process, parent):
            run = parents_run
        place = (process.run and process.run.place) or process.rank
        if run is None and place is not None:
            job = (process.run.command, process.run.job) if process.run else process.argv
            if job not in jobs or place in jobs[job][0]:  # A second rank 0 begins another job.
                jobs[job] = set(), []
            places, run = jobs[job]
            places.add(place)
        run = [] if run is None else run
        if not run:
            runs.append(run)
        run.append(process)
        by_pid[process.host, process.pid] = process, run
        if process.run:
            by_id[process.run.id] = run
    return runs


def in_order(processes: Iterable[Process]) -> list[Process]:
    """Run by run and rank by rank, each parent before its children, and those as they were made."""
    return [process for run in separate_runs(processes) for process in _family_order(run)]


def _family_order(run: Run) -> Iterator[Process]:
    seen: dict[tuple[str, int | None], str] = {}
    parents: dict[str, str | None] = {}
    for process in run:
        parents[process.id] = seen.get((process.host, process.parent_pid or -1))
        seen[process.host, process.pid] = process.id
    children = grouped(run, lambda process: parents[process.id])
    todo = _siblings(children[None])[::-1]
    while todo:
        yield (process := todo.pop())
        todo += _siblings(children[process.id])[::-1]


def _siblings(by_start: list[Process]) -> list[Process]:
    """Those that are made together race to start, but are numbered as they were made."""
    ordered: list[Process] = []
    for wave in waves(by_start):
        are_named = all(process.name for process in wave)
        numbers = {p.id: re.findall("[0-9]{1,9}", p.name or "") if are_named else [] for p in wave}
        ordered += sorted(wave, key=lambda p: ([*map(int, numbers[p.id])], p.pid or 0))
    return sorted(ordered, key=lambda process: process.rank or 0)


def clocks(processes: Sequence[Process]) -> list[list[tuple[Process, int]]]:
    """The processes that fit on one time axis, in order, each with the moment of its start in ns.

    They are on one host, and of one run or of runs that overlap.
    """
    groups: list[Run] = []
    latest: dict[str, tuple[Run, float]] = {}
    for run in separate_runs(processes):
        hosts: set[str] = set()
        for process in run:
            if (start := start_s(process)) is None:
                groups.append([process])
                continue
            group, end = latest.get(process.host, ([], start))
            if not group or (start >= end and process.host not in hosts):
                groups.append(group := [])
            hosts.add(process.host)
            group.append(process)
            latest[process.host] = group, max(end, start + (process.elapsed_ns or 0) / 1e9)
    place = {process.id: index for index, process in enumerate(in_order(processes))}
    ordered = [sorted(group, key=lambda process: place[process.id]) for group in groups]
    return [_from_the_first(group) for group in sorted(ordered, key=lambda g: place[g[0].id])]


def _from_the_first(group: Run) -> list[tuple[Process, int]]:
    starts_us = [round((start_s(process) or 0) * 1e6) for process in group]
    first_us = min(starts_us)
    return [(p, (us - first_us) * 1000) for p, us in zip(group, starts_us, strict=True)]
