"""The timeline laid out for drawing: panels of rows, rows of lanes, lanes of spans."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import Generic, NamedTuple, TypeVar

import attrs

from benchlib.analysis import trends
from benchlib.analysis.critical_path.bounds import bound_of
from benchlib.analysis.critical_path.graph import Graph, build, has_graph
from benchlib.analysis.critical_path.sleeps import sleeps as find_sleeps
from benchlib.model.device import Clock
from benchlib.model.history import History
from benchlib.model.series import Series
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.sums import grouped
from benchlib.model.timeline import MIN_WARMUP_NS, Block, Command, Track, Wait

T = TypeVar("T", covariant=True)

MAX_HISTORIES = 40


@attrs.define
class Span(Generic[T]):
    """Something that happened, on its panel's clock. A frozen one takes thrice as long to make."""

    start_ns: int
    end_ns: int
    item: T


@attrs.frozen
class Compilation:
    """A thread built a program, or the driver compiled a kernel for its first launch."""

    account: str
    source: Source | None
    kernel: str | None = None


@attrs.frozen
class Panel:
    """Threads and queues that share a clock. Each row is in `drawing_order`."""

    threads: dict[Track, list[Span[Block | Wait | Compilation]]]
    queues: dict[tuple[int, int], list[Span[Command]]]
    """By the indices of the device and the queue."""
    on_host_clock: bool
    """If not, this is one device, and its times count from its first command."""


def panels(snapshot: Snapshot) -> list[Panel]:
    """The host with the devices tied to its clock, then each other device. None is empty."""
    threads: dict[Track, list[Span[Block | Wait | Compilation]]] = defaultdict(list)
    stays: tuple[Block | Wait, ...] = (*snapshot.timeline.blocks, *snapshot.timeline.waits)
    for stay in stays:
        threads[stay.track].append(Span(stay.start_ns, stay.end_ns, stay))
    for wait in snapshot.timeline.builds:
        compilation = Compilation(wait.account, wait.source)
        threads[wait.track].append(Span(wait.start_ns, wait.end_ns, compilation))

    host = Panel({track: drawing_order(spans) for track, spans in threads.items()}, {}, True)
    found = [host]
    stamped = (command for command in snapshot.timeline.commands if command.start_ns is not None)
    for device, commands in sorted(grouped(stamped, attrgetter("device")).items()):
        clock = snapshot.devices[device].clock
        first = min(command.start_ns or 0 for command in commands)
        at = (clock or Clock(points=((first, 0),), error_ns=0)).to_host
        spans = (Span(at(c.start_ns or 0), at(c.end_ns or 0), c) for c in commands)
        queues = grouped(spans, attrgetter("item.device", "item.queue"))
        rows = {key: drawing_order(queues[key]) for key in sorted(queues)}
        if clock:
            host.queues.update(rows)
        else:
            found.append(Panel({}, rows, False))
    return [panel for panel in found if panel.threads or panel.queues]


def with_warmups(row: list[Span[Command]]) -> list[Span[Command | Compilation]]:
    """A queue's row, with the driver's compiling just before the first launches that had any."""
    spans: list[Span[Command | Compilation]] = list(row)
    for span in row:
        if (command := span.item).warmup_ns >= MIN_WARMUP_NS:
            compilation = Compilation(command.account, command.source, command.name)
            spans.append(Span(span.start_ns - command.warmup_ns, span.start_ns, compilation))
    return drawing_order(spans) if len(spans) > len(row) else spans


def drawing_order(spans: Iterable[Span[T]]) -> list[Span[T]]:
    """By start: first what takes no time, then each span before those that it encloses."""
    return sorted(spans, key=lambda s: (s.start_ns, s.end_ns > s.start_ns, -s.end_ns))


def lanes(spans: Iterable[Span[T]]) -> list[list[Span[T]]]:
    """Each span in the first lane that is free, which for nested spans is their depth."""
    packed: list[list[Span[T]]] = []
    taken: list[tuple[int, int]] = []
    free: list[int] = []
    for span in spans:
        while taken and taken[0][0] <= span.start_ns:
            heappush(free, heappop(taken)[1])
        lane = heappop(free) if free else len(packed)
        if lane == len(packed):
            packed.append([])
        packed[lane].append(span)
        heappush(taken, (span.end_ns, lane))
    return packed


def threads_cut_ns(snapshot: Snapshot) -> int:
    """Until when blocks or waits are missing from the timeline. Zero if none is."""
    timeline, cut_ns = snapshot.timeline, 0
    if timeline.dropped_blocks:  # Those that ended first were dropped.
        cut_ns = min((block.end_ns for block in timeline.blocks), default=0)
    if timeline.dropped_waits and timeline.waits:
        cut_ns = max(cut_ns, timeline.waits[0].start_ns)
    return cut_ns


def queues_cut_ns(snapshot: Snapshot, panel: Panel) -> dict[tuple[int, int], int]:
    """Until when commands are missing from each queue's row. Zero if none is.

    The earliest calls were dropped, but a deep queue runs their commands much later. How much
    later shows in the delay of its first command that was kept.
    """
    if not (snapshot.timeline.dropped_commands and panel.on_host_clock):
        return dict.fromkeys(panel.queues, 0)
    since_ns = min((c.called_ns for c in snapshot.timeline.commands if c.called_ns), default=0)
    return {
        key: min(first.start_ns, since_ns + first.start_ns - (first.item.called_ns or 0))
        for key, (first, *_) in panel.queues.items()
    }


def sleeps(snapshot: Snapshot) -> dict[Track, list[Span[str]]]:
    """When threads waited, but not for OpenCL, and for whom if that is known."""
    timeline, found = snapshot.timeline, defaultdict(list)
    joins = [join for join in find_sleeps(snapshot) if join.end_ns > join.start_ns]
    if not (joins or timeline.in_mpi):
        return {}
    stays: tuple[Block | Wait, ...] = (*timeline.blocks, *timeline.waits, *timeline.builds)
    of_threads = sorted((s for s in stays if not s.track.task), key=attrgetter("start_ns"))
    seen, main = grouped(of_threads, attrgetter("track.thread")), snapshot.processes[0].thread

    def track_at(thread: int, ns: int) -> Track | None:
        """A new thread can have the ident of one that has ended."""
        if own := seen[thread]:
            return own[max(bisect(own, ns, key=attrgetter("start_ns")) - 1, 0)].track
        return Track(thread, "MainThread") if thread == main else None

    for join in joins:
        if track := track_at(join.thread, join.end_ns):
            cause = "another process" if join.until == "process" else ""
            if join.until in ("woken", "thread") and len(join.wakers) == 1:
                waker = track_at(join.wakers[0], join.end_ns)
                cause = waker.name if waker else "another thread"
            found[track].append(Span(join.start_ns, join.end_ns, cause))
    for start_ns, end_ns in timeline.in_mpi if main is not None else ():
        if track := track_at(main or 0, end_ns):
            found[track].append(Span(start_ns, end_ns, "MPI"))
    return found


class Stretch(NamedTuple):
    """A part of the critical path."""

    bound: str
    name: str
    """Of its command or wait, if it has one."""
    account: str
    source: Source | None


@attrs.frozen
class CriticalPath:
    spans: list[Span[Stretch]]
    _command_ends: set[tuple[str, int]]

    @classmethod
    def of(cls, run: Graph, snapshot: Snapshot) -> CriticalPath:
        subjects, moments, command_ends = run.subjects, run.moments, set()
        stretches = [Stretch(bound_of(s), s.name, s.account, s.source) for s in subjects]
        spans: list[Span[Stretch]] = []  # From the end backwards.
        for after, before in pairwise((*run.path, 0)):
            of_lag, work_ns, of_work = run.costs[after]
            if subjects[of_work].role == "running":
                command_ends.add((subjects[of_work].name, moments[after]))
            # The clocks' error can make a latency negative, and the stretch before it shorter.
            for start, subject in (moments[after] - work_ns, of_work), (moments[before], of_lag):
                end = spans[-1].start_ns if spans else moments[-1]
                if start < end and spans and spans[-1].item == stretches[subject]:
                    spans[-1].start_ns = start
                elif start < end:
                    spans.append(Span(start, end, stretches[subject]))
        return cls(list(_with_mpi(spans[::-1], snapshot)), command_ends)

    def holds(self, command: Command, end_ns: int) -> bool:
        return (command.name, end_ns) in self._command_ends


def critical_path(snapshot: Snapshot) -> CriticalPath | None:
    used_device = snapshot.timeline.commands or snapshot.timeline.waits
    has_path = used_device and has_graph(snapshot)
    return CriticalPath.of(build(snapshot), snapshot) if has_path else None


def _with_mpi(path: list[Span[Stretch]], snapshot: Snapshot) -> Iterator[Span[Stretch]]:
    """Cuts the calls of MPI out of the host's work, which the graph takes them for."""
    calls, in_mpi = snapshot.timeline.in_mpi, Stretch("ranks", "", "", None)
    missing_ns = sum(a.mpi_ns for a in snapshot.accounts) - sum(end - start for start, end in calls)
    unknown_until_ns = 0
    if 100 * missing_ns > (snapshot.elapsed_ns or 0):
        unknown_until_ns = calls[0][0] if calls else snapshot.elapsed_ns or 0
    for span in path:
        if span.item.bound != "host":
            yield span
            continue
        reached_ns = span.start_ns
        host = span.item._replace(name="or MPI") if reached_ns < unknown_until_ns else span.item
        first = bisect(calls, reached_ns, key=itemgetter(1))
        for start_ns, end_ns in calls[first : bisect(calls, (span.end_ns,))]:
            if start_ns > reached_ns:
                yield Span(reached_ns, start_ns, host)
            start_ns, reached_ns = max(start_ns, reached_ns), min(end_ns, span.end_ns)
            yield Span(start_ns, reached_ns, in_mpi)
            host = span.item
        if reached_ns < span.end_ns:
            yield Span(reached_ns, span.end_ns, host)


def histories(snapshot: Snapshot) -> list[History]:
    """The costs to draw over the run, of those at work in more than one window.

    Those that grow come first, then the steps of loops that have no account, then the costliest.
    """
    growing = [trend.history for trend in trends.trends(snapshot)]
    loops = [each for each in trends.steps(snapshot) if not _lasts(snapshot[each.account].series)]
    lasting = (history for history in trends.histories(snapshot) if _lasts(history.series))
    costliest = sorted(lasting, key=lambda history: -sum(history.series.totals_ns))
    return list(dict.fromkeys([*growing, *loops, *costliest]))


def _lasts(series: Series) -> bool:
    return sum(map(bool, series.totals_ns)) > 1


def why_empty(snapshot: Snapshot) -> str:
    """Why `panels` found no command, or nothing at all, with the remedy where there is one."""
    if len(snapshot.processes) > 1:
        return "it is a merged run that has only the totals of its processes"
    if snapshot.timeline.commands:
        return "its commands have durations but no stamps, as in a Futhark report"
    if snapshot.coverage.timed:
        return "it was recorded without a timeline"
    if snapshot.coverage.no_profiling:
        return "profiling was off on its queues; import benchlib before making them"
    return "it has no timed command"
