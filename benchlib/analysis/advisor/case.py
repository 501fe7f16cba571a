"""A run as the rules see it: its snapshot, sorted in the ways that several of them need."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import cached_property, lru_cache, wraps
from operator import attrgetter
from typing import Any, Literal, Protocol, TypeVar

from benchlib.analysis import limits
from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.graph import Graph
from benchlib.analysis.operations import operations
from benchlib.model.account import Operation, Variant
from benchlib.model.calls import Line
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import LibraryLine, Source, whole_line
from benchlib.model.timeline import Command

# A cost is material if it passes both a share of the run and a floor.
MATERIAL_SHARE = 0.05
MATERIAL_NS = 5_000_000
MANY = 100
"""Transfers, launches or waits."""

Cost = tuple[Literal["commands", "kernel", "waits", "builds", "objects", "host"], Hashable]
"""Something that only one piece of advice may be about. The second part is a line, a kernel's
name, a pair of a name and a line, or for host work also an account."""


class Placed(Protocol):
    @property
    def source(self) -> Source | None: ...


class Call(Placed, Protocol):
    """Anything on the timeline that a line of the program did."""

    @property
    def account(self) -> str: ...
    @property
    def within(self) -> LibraryLine | None: ...


T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


class Lines(list[Source]):
    @property
    def first(self) -> Source | None:
        return self[0] if self else None

    @property
    def sole(self) -> Source | None:
        return self[0] if len(self) == 1 else None


_whole_line = lru_cache(maxsize=4_096)(whole_line)


def line_of(item: Placed) -> Source | None:
    return _whole_line(item.source)


def lines_of(items: Iterable[Placed]) -> Lines:
    """The lines that made these items, the commonest first."""
    counts = Counter[Source | None]()
    for source, number in Counter(map(attrgetter("source"), items)).items():
        counts[whole_line(source)] += number
    return Lines(line for line, _ in counts.most_common() if line)


def host_costs(calls: Collection[Call]) -> set[Cost]:
    """The host time of the lines and accounts that made these calls."""
    return {("host", each) for each in (*lines_of(calls), *{call.account for call in calls})}


def command_costs(commands: Iterable[Command]) -> set[Cost]:
    places = set(map(attrgetter("name", "source"), commands))
    return {("commands", (name, whole_line(source))) for name, source in places}


class Case:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.timeline = snapshot, snapshot.timeline
        self.cured: set[Cost] = set()
        """What the advice so far is about."""
        self.shared: dict[object, Any] = {}

    @cached_property
    def graph(self) -> Graph | None:
        snapshot, timeline = self.snapshot, self.timeline
        if snapshot.coverage.no_profiling:  # A replay would take those commands for free.
            return None
        happened = timeline.commands or timeline.waits or timeline.builds
        is_worker = any(process.name for process in snapshot.processes)  # It may feed a device.
        replayable = graph.has_graph(snapshot) and (happened or is_worker)
        return graph.build(snapshot) if replayable else None

    @cached_property
    def covered_ns(self) -> int:
        """The time that a replay covers, or without one all that was billed."""
        if self.graph is None:
            return self.snapshot.billed_ns or 0
        return self.graph.moments[-1] - self.graph.moments[0]

    @cached_property
    def floor_ns(self) -> float:
        return max(MATERIAL_NS, MATERIAL_SHARE * self.covered_ns)

    @cached_property
    def saw_all(self) -> bool:
        layered = all(process.sources == ("layer",) for process in self.snapshot.processes)
        return layered and not self.snapshot.coverage.missing

    @cached_property
    def on_gpu(self) -> bool:
        device = limits.sole_device(self.snapshot)
        return bool(device and device.gpu)

    @cached_property
    def operations(self) -> tuple[Operation, ...]:
        return operations(self.snapshot)

    @cached_property
    def commands(self) -> list[Command]:
        """The commands whose calls were seen, in the order of calling."""
        seen = [c for c in self.timeline.commands if c.track and c.id is not None]
        return sorted(seen, key=attrgetter("called_ns"))

    @cached_property
    def by_name(self) -> dict[str, list[Command]]:
        return grouped(self.commands, attrgetter("name"))

    @cached_property
    def launches(self) -> list[Command]:
        return [command for command in self.commands if command.kind == "kernel"]

    @cached_property
    def transfers(self) -> list[Command]:
        return [command for command in self.commands if command.kind == "transfer"]

    @cached_property
    def has_one_thread(self) -> bool:
        """Whether only one thread was seen, in calls to OpenCL, samples and hand-overs."""
        tracks = {c.track for c in self.commands} | {wait.track for wait in self.timeline.waits}
        threads = {track.thread for track in tracks if track}
        threads.update(thread for line in self.lines.values() for thread, _ in line.moments)
        return len(threads) <= 1 and not any(j.other or j.running for j in self.timeline.joins)

    @cached_property
    def _variants(self) -> dict[tuple[str, str | None], Variant]:
        return {(op.name, v.program): v for op in self.operations for v in op.variants}

    def variant(self, launch: Command) -> Variant | None:
        """A variant of this launch's kernel, for facts that do not depend on the work sizes."""
        return self._variants.get((launch.name, launch.program))

    def access(self, launch: Command) -> Iterable[tuple[int, str]]:
        """Each of its buffers, with "r", "w" or "?" for what the kernel does to it."""
        variant = self.variant(launch)
        known = variant is not None and len(variant.access) == len(launch.buffers)
        letters = variant.access if variant and known else "?" * len(launch.buffers)
        return zip(launch.buffers, letters, strict=True)

    def launches_as(self, name: str, variants: Iterable[Variant]) -> list[Command]:
        sizes = {(variant.global_size, variant.local_size) for variant in variants}
        return [c for c in self.by_name.get(name, ()) if (c.global_size, c.local_size) in sizes]

    def uncured(self, commands: Iterable[Command]) -> list[Command]:
        alike = grouped(commands, attrgetter("name", "source")).values()
        return [c for same in alike if self.cured.isdisjoint(command_costs(same[:1])) for c in same]

    @cached_property
    def lines(self) -> dict[Source, Line]:
        """The program's lines that have sampled host time."""
        return {Source(n.file, n.line): n for n in self.snapshot.lines if n.line and n.host_ns}

    def sampled_ns(self, lines: Iterable[Source | None], in_pyopencl: bool = False) -> int:
        """The host work of these lines, in the part of the run that a replay covers."""
        sampled = [self.lines[line] for line in set(lines) if line in self.lines]
        if in_pyopencl:
            return self.covered(sum(p.host_ns for n in sampled for p in n.inside if p.pyopencl))
        return self.covered(sum(line.work_ns for line in sampled))

    def covered(self, ns: int) -> int:
        """A sum over the whole run, taken to be spread evenly, in the part that a replay covers."""
        return self.graph.covered(ns) if self.graph else ns


def shared(view: Callable[[Case], T]) -> Callable[[Case], T]:
    """Work a view of a case out only once, for all the rules that ask."""

    @wraps(view)
    def once(case: Case) -> T:
        if view not in case.shared:
            case.shared[view] = view(case)
        result: T = case.shared[view]
        return result

    return once
