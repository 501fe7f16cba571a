"""A run as the rules see it: its snapshot, sorted in the ways that several of them need."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import Protocol

from benchlib.analysis import limits
from benchlib.analysis.advisor.grouping import by_line
from benchlib.analysis.advisor.stalls import Stall, stalls
from benchlib.analysis.advisor.topic import Cost
from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.replay import Replay
from benchlib.analysis.dataflow.flow import Flow
from benchlib.analysis.operations import operations
from benchlib.model.account import Variant
from benchlib.model.calls import Inside
from benchlib.model.effects import Effects
from benchlib.model.kinds import COPY_HOST_PTR, DOWNLOAD, UPLOAD, name_in_source
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source, whole_line
from benchlib.model.sums import grouped
from benchlib.model.timeline import Command, ObjectCall, ObjectKind, Wait

# A cost is material if it passes both a share of the run and a floor.
MATERIAL_SHARE = 0.05
MATERIAL_NS = 5_000_000
MANY = 100
"""Transfers, launches or waits."""

LEAST_WAKINGS = 4
"""A thread that only starts and ends has fewer. One on a timer seems woken only now and then."""

Upload = Command | ObjectCall
"""A write, or the making of a buffer with COPY_HOST_PTR."""


class Costly(Protocol):
    @property
    def cost_ns(self) -> int: ...


def material_ns(run_ns: int | None) -> float:
    return max(MATERIAL_NS, MATERIAL_SHARE * (run_ns or 0))


class Case:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.timeline = snapshot, snapshot.timeline
        self.cured: set[Cost] = set()
        """What the advice so far is about. The ranking notes it, as it does the next two."""
        self.dropped: list[Command | Wait] = []
        self.swapped: set[int] = set()

        # A replay would take the commands of a queue without profiling for free.
        replayable = graph.has_graph(snapshot) and not snapshot.coverage.no_profiling
        happened = self.timeline.commands or self.timeline.waits or self.timeline.builds
        is_worker = any(process.name for process in snapshot.processes)  # It may feed a device.
        self.graph = run = graph.build(snapshot) if replayable and (happened or is_worker) else None
        self.covered_ns = run.moments[-1] - run.moments[0] if run else snapshot.billed_ns or 0
        """The time that a replay covers, or without one all that was billed."""
        self.floor_ns = material_ns(self.covered_ns)

        self.device = limits.sole_device(snapshot)
        self.on_gpu = bool(self.device and self.device.gpu)
        self.operations = operations(snapshot)
        self._variants = {(op.name, v.program): v for op in self.operations for v in op.variants}
        self.lines = {Source(n.file, n.line): n for n in snapshot.lines if n.line and n.host_ns}
        """The program's lines that have sampled host time."""

        self.since_ns = since_ns = graph.kept_since(snapshot)
        self.is_cut = since_ns > 0 or bool(self.timeline.objects and self.timeline.dropped_objects)
        seen = [c for c in self.timeline.commands if c.track and (c.called_ns or 0) >= since_ns]
        self.commands = sorted(seen, key=attrgetter("called_ns"))
        """The commands whose calls were seen, in the order of calling."""
        self.by_name = grouped(self.commands, attrgetter("name"))
        self.downloads = [c for c in self.by_name.get(DOWNLOAD, ()) if c.host_address]
        filled = (b for b in self.made("buffer") if b.flags & COPY_HOST_PTR)
        self.uploads: list[Upload] = [b for b in filled if b.start_ns >= since_ns]
        self.uploads += (upload for upload in self.by_name.get(UPLOAD, ()) if upload.buffers)
        self.new_buffers = {buffer.number for buffer in self.made("buffer")}
        used = {queue.context for each in snapshot.devices for queue in each.queues} - {None}
        contexts = max(len(self.made("context")), len(snapshot.devices), len(used))
        self.has_several_contexts = contexts > 1
        self._releases = {call.number: call for call in self.timeline.objects if not call.made}

    @cached_property
    def unobserved(self) -> Replay:
        """The run as it would have been without benchlib, so that a gain holds there."""
        return Replay(self.snapshot, Replay.remove_own_cost)

    @cached_property
    def has_one_thread(self) -> bool:
        """Whether only one thread did anything much, by its calls, samples and hand-overs."""
        threads = set(map(attrgetter("track.thread"), (*self.commands, *self.timeline.waits)))
        work = Counter[int]()
        for line in self.lines.values():
            for thread, _ in line.moments:
                work[thread] += line.work_ns // len(line.moments)
        threads.update(t for t, ns in work.items() if 100 * ns >= (self.snapshot.elapsed_ns or 0))
        for thread, sleeps in grouped(self.timeline.joins, attrgetter("thread")).items():
            if sum(s.until == "woken" for s in sleeps) >= max(LEAST_WAKINGS, len(sleeps) / 10):
                threads.add(thread)
        return len(threads) <= 1

    @cached_property
    def blocking_waits(self) -> dict[int | None, Wait]:
        """By the id of each transfer that blocked."""
        waits = (wait for wait in self.timeline.waits if wait.call not in ("wait", "poll"))
        return {id: wait for wait in waits for id in wait.after}

    @cached_property
    def bare_waits(self) -> list[Wait]:
        """Those that wait for a queue or an event, and are no transfer."""
        return [wait for wait in self.timeline.waits if wait.call in ("finish", "wait", "poll")]

    @cached_property
    def stalls(self) -> dict[Source | None, list[Stall]]:
        """Empty where dropping or moving all such waits could not gain enough."""
        waited_ns = sum(wait.end_ns - wait.start_ns for wait in self.bare_waits)
        return stalls(self.timeline, self.commands) if self.matters(waited_ns) else {}

    def made(self, kind: ObjectKind) -> list[ObjectCall]:
        return [call for call in self.timeline.objects if call.made and call.kind == kind]

    def release_of(self, made: ObjectCall) -> ObjectCall | None:
        return self._releases.get(made.number)

    def waits_at(self, lines: Collection[Source | None]) -> list[Wait]:
        return [wait for wait in self.bare_waits if whole_line(wait.source) in lines]

    def effects(self, launch: Command) -> Effects | None:
        variant = self._variants.get((launch.name, launch.program))
        return variant.effects if variant else None

    @cached_property
    def flow(self) -> Flow:
        """It takes a while, so a rule asks only about a cost that `matters`."""
        return Flow(self.snapshot, self.commands, self.effects)

    def matters(self, cost: int | Costly) -> bool:
        """Taking a cost away can let host and device overlap, and so gain more than that cost."""
        return (cost if isinstance(cost, int) else cost.cost_ns) >= self.floor_ns / 2

    def launches_of(self, kernels: Collection[str | None]) -> list[Command]:
        """Of all programs, by the names in their sources."""
        names = (name for name in self.by_name if name_in_source(name) in kernels)
        return [launch for name in names for launch in self.by_name[name]]

    def launches_as(self, name: str, variants: Iterable[Variant]) -> list[Command]:
        sizes = {(variant.global_size, variant.local_size) for variant in variants}
        return [c for c in self.by_name.get(name, ()) if (c.global_size, c.local_size) in sizes]

    def uncured(self, name: str) -> list[list[Command]]:
        """The transfers of this name, line by line, that no advice is about yet."""
        lines = by_line(self.by_name.get(name, ()))
        return [own for line, own in lines.items() if (name, line) not in self.cured]

    def inside(self, lines: Iterable[Source | None]) -> Iterator[Inside]:
        """The parts of these lines' sampled work that were spent in libraries."""
        return (part for line in lines if line in self.lines for part in self.lines[line].inside)

    def covered(self, ns: int) -> int:
        """A sum over the whole run, taken to be spread evenly, in the part that a replay covers."""
        return self.graph.covered(ns) if self.graph else ns
