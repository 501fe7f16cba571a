"""A run as a graph: what had to happen before what, and how long each step took.

A node is a moment: a call, the end of a command, the end of a wait. It comes as soon as all its
edges allow. The edge that decided a moment in the real run has its true length, so a replay with
no change gives the run back. Any other has the length that is usual for its kind.
"""

from __future__ import annotations

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from statistics import median_low
from typing import Any, Literal, NamedTuple

import attrs

from benchlib.model.join import Join
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import Command, Wait
from benchlib.runtime.background import no_collection

Role = Literal["running", "calling", "compiling", "waking", "unexplained", "host"]
_ROLES: tuple[Role, ...] = ("running", "calling", "compiling", "waking", "unexplained")
_RUNNING, _CALLING, _COMPILING, _WAKING, _UNEXPLAINED = range(len(_ROLES))

BLOCKED_CALL_NS = 200_000
"""An enqueue or a start that took this long, and came as a command ended, was waiting for it."""


class Subject(NamedTuple):
    """What some of the run's time was spent on."""

    role: Role
    name: str = ""
    kind: str = ""
    account: str = ""
    source: Source | None = None
    thread: int | None = None
    """Whose host work it is."""


Edge = tuple[int, int, int, int, int, int]
"""From and to which node; a latency and its subject; work and its subject."""


@attrs.frozen
class Graph:
    moments: list[int]
    """When each node came. The first is the start, and the last the end."""
    edges: list[Edge]
    """In an order in which they can be replayed."""
    deciding: list[int]
    """For each node, the index of the edge that decided it."""
    subjects: list[Subject]
    awaiting: list[int]
    """The indices of the edges from a command to the end of a wait."""
    edges_of_command: dict[int, list[int]]
    """By a command's id, the indices of the edges that lead to its end."""
    call_of_command: dict[int, int]
    """By a command's id, the node at which it was called."""
    edges_of_wait: list[list[int]]
    """For each of the timeline's waits, the indices of the edges that lead to its end."""

    def critical_path(self) -> Iterator[Edge]:
        """From the end backwards."""
        node = len(self.moments) - 1
        while node:
            yield (edge := self.edges[self.deciding[node]])
            node = edge[0]

    def lengths(self, scale: Callable[[Subject], float]) -> list[float]:
        factors = list(map(scale, self.subjects))
        return [lag * factors[a] + work * factors[b] for _, _, lag, a, work, b in self.edges]

    def replay(self, lengths: Sequence[float]) -> int:
        """When the run would end. An edge of length minus infinity is as good as gone."""
        moments: list[float] = [self.moments[0]] * len(self.moments)
        for edge, length in zip(self.edges, lengths, strict=True):
            if (reached := moments[edge[0]] + length) > moments[edge[1]]:
                moments[edge[1]] = reached
        return round(moments[-1])


def has_graph(snapshot: Snapshot) -> bool:
    timeline = snapshot.timeline
    kept = bool(timeline.commands or not snapshot.coverage.timed)
    kept &= bool(timeline.waits or not timeline.dropped_waits)
    aligned = all(snapshot.devices[i].clock for i in {c.device for c in timeline.commands})
    return len(snapshot.processes) == 1 and bool(snapshot.elapsed_ns) and kept and aligned


def build(snapshot: Snapshot) -> Graph:
    """Of the part of the run that the timeline covers."""
    with no_collection():
        return _Builder(snapshot).finish()


def kept_since(snapshot: Snapshot) -> int:
    """The moment from which the timeline has every command and wait."""
    timeline, since = snapshot.timeline, 0
    if timeline.dropped_commands:
        since = min((c.called_ns for c in timeline.commands if c.called_ns), default=0)
    if timeline.dropped_waits and timeline.waits:
        since = max(since, timeline.waits[0].start_ns)
    return since


@attrs.define
class _Thread:
    node: int
    host: int
    """The subject of its host work."""
    busy_until: int = 0
    busy_with: int = 0
    """The end and the subject of the enqueue call that began at `node`."""
    blocked: bool = False


@attrs.define
class _Queue:
    in_order: bool
    barrier: int | None = None
    """What every later command comes after."""
    since_barrier: list[int] = attrs.Factory(list)
    ends: list[int] = attrs.Factory(list)
    """The nodes at which its commands ended, in order of time."""

    def everything(self) -> list[int]:
        return self.since_barrier or ([] if self.barrier is None else [self.barrier])


class _Builder:
    """Goes through the calls in order of time. What a call depends on was called before it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._since = kept_since(snapshot)
        self._graph = Graph([self._since], [], [0], [], [], {}, {}, [])
        self._edges_of_wait: dict[int, list[int]] = {}
        self._moments, self._edges = self._graph.moments, self._graph.edges
        self._subjects: dict[object, int] = {}
        self._main = _main_thread(snapshot)
        self._threads = {self._main: _Thread(0, self._host(self._main))}
        self._queues = {
            (d, q): _Queue(queue.in_order is not False)
            for d, device in enumerate(snapshot.devices)
            for q, queue in enumerate(device.queues)
        }
        self._shared = len(self._queues) > 1 or not all(q.in_order for q in self._queues.values())
        """Whether commands can compete for a device."""
        self._nodes: dict[int | None, int] = {}
        self._finishing: dict[int, list[int]] = {}
        self._lags: defaultdict[str, list[int]] = defaultdict(list)
        self._undecided: defaultdict[str, list[int]] = defaultdict(list)

    def finish(self) -> Graph:
        for moment, _, handle, item in sorted(self._events(), key=itemgetter(0, 1)):
            if moment >= self._since:
                handle(item, moment)
        main = self._threads[self._main]
        main.blocked = False
        end = max(self._snapshot.elapsed_ns or 0, self._moments[main.node])
        # However the run is changed, it is not over before the commands that it saw end.
        last = [n for q in self._queues.values() for n in q.everything() if self._moments[n] <= end]
        final = self._advance(main, end)
        self._edges.extend((node, final, 0, main.host, 0, main.host) for node in last)

        for kind, indices in self._undecided.items():
            usual = max(median_low(self._lags[kind] or [0]), 0)
            for index in indices:
                if (edge := self._edges[index])[2] > usual:
                    self._edges[index] = edge[0], edge[1], usual, edge[3], edge[4], edge[5]
        waits = self._snapshot.timeline.waits
        self._graph.edges_of_wait.extend(self._edges_of_wait.get(id(wait), []) for wait in waits)
        return self._graph

    def _events(self) -> Iterator[tuple[int, int, Callable[[Any, int], object], Any]]:
        """At one moment, calls end before others begin, and a wait begins before its command."""
        timeline, enqueue = self._snapshot.timeline, self._enqueue
        for c in timeline.commands:
            called = c.called_ns if c.track else self._to_host(c)(c.queued_ns or 0)
            yield called or 0, 2, enqueue, c
        yield from ((m.called_ns or 0, 2, self._mark, m) for m in timeline.markers if m.track)
        for stops, resume in (
            (timeline.waits, self._wake),
            (timeline.builds, self._built),
            (timeline.joins, self._joined),
        ):
            for stop in stops:
                if stop.start_ns >= self._since:
                    yield stop.start_ns, 1, self._block, stop
                    yield stop.end_ns, 0 if stop.end_ns > stop.start_ns else 3, resume, stop
        # Another thread's work begins with its first block, which may come before any call.
        first: dict[int, int] = {}
        for block in timeline.blocks:
            first.setdefault(block.track.thread, block.start_ns)
        yield from ((moment, 0, self._thread, thread) for thread, moment in first.items())

    # ---- Nodes, edges and subjects

    def _node(self, moment: int, source: int, lag: int, a: int, work: int, b: int) -> int:
        """A new node, and the edge that decided it."""
        node = len(self._moments)
        self._moments.append(moment)
        self._graph.deciding.append(len(self._edges))
        self._edges.append((source, node, lag, a, work, b))
        return node

    def _after(
        self, moment: int, own: int | None, others: list[int], a: int, work: int, b: int, kind: str
    ) -> int:
        """A node that came `work` after some latency, once `own` and the `others` all had."""
        moments, ready, last = self._moments, moment - work, own
        for other in others:
            if last is None or moments[other] > moments[last]:
                last = other
        last = last or 0
        node = self._node(moment, last, lag := ready - moments[last], a, work, b)
        self._lags[kind if last == own else kind + " after"].append(lag)
        for other in others if own is None else (own, *others):
            if other != last:
                self._undecided[kind if other == own else kind + " after"].append(len(self._edges))
                self._edges.append((other, node, ready - moments[other], a, work, b))
        return node

    def _subject(self, name: str, kind: str, account: str, source: Source | None) -> int:
        """The first of a subject for each of `_ROLES`."""
        key = name, kind, account, source
        if (index := self._subjects.get(key)) is None:
            index = self._subjects[key] = len(self._graph.subjects)
            self._graph.subjects.extend(Subject(r, name, kind, account, source) for r in _ROLES)
        return index

    def _host(self, thread: int) -> int:
        self._graph.subjects.append(Subject("host", thread=thread))
        return len(self._graph.subjects) - 1

    def _to_host(self, command: Command) -> Callable[[int], int]:
        clock = self._snapshot.devices[command.device].clock
        return clock.to_host if clock else int

    # ---- Threads

    def _thread(self, ident: int, moment: int) -> _Thread:
        """A thread that is new is taken to have been started by the main one, just then."""
        if (thread := self._threads.get(ident)) is None:
            started = self._position(self._threads[self._main], moment)
            thread = self._threads[ident] = _Thread(started, self._host(ident))
        return thread

    def _advance(self, thread: _Thread, moment: int) -> int:
        since = self._moments[thread.node]
        calling = max(min(thread.busy_until, moment) - since, 0)
        work = moment - since - calling
        thread.node = self._node(moment, thread.node, calling, thread.busy_with, work, thread.host)
        return thread.node

    def _position(self, thread: _Thread, moment: int) -> int:
        """A node for where a thread is at some moment."""
        if not thread.blocked:
            return self._advance(thread, moment)
        elapsed = moment - self._moments[thread.node]
        return self._node(moment, thread.node, 0, thread.host, elapsed, thread.host)

    def _block(self, stop: Wait | Join, moment: int) -> None:
        ident = stop.thread if isinstance(stop, Join) else stop.track.thread
        thread = self._thread(ident, moment)
        if not thread.blocked:
            self._advance(thread, moment)
            thread.blocked = True
        if isinstance(stop, Wait) and stop.queue in self._queues:
            self._finishing[ident] = self._everything(self._queues[stop.queue], thread.host)

    def _wake(self, wait: Wait, moment: int) -> None:
        thread = self._threads[wait.track.thread]
        awaited = self._finishing.pop(wait.track.thread, None)
        awaited = awaited or [self._nodes[id] for id in wait.after if id in self._nodes]
        if not awaited and wait.blames:  # A flush, or a run from before there were wait lists.
            ends = (node for queue in self._queues.values() for node in queue.everything())
            awaited = [node for node in ends if self._moments[node] <= moment]
        if awaited and self._shared:
            awaited += self._held_up_by(moment, [thread.node, *awaited])
        subject = self._subject(wait.call, "wait", wait.account, wait.source)
        latest = max(self._moments[node] for node in (thread.node, *awaited))
        unexplained = max(min(wait.unexplained_ns, moment - latest), 0)
        waking, why = subject + _WAKING, subject + _UNEXPLAINED
        began, first = thread.node, len(self._edges)
        thread.node = self._after(moment, began, awaited, waking, unexplained, why, "waking")
        made = self._edges_of_wait[id(wait)] = list(range(first, len(self._edges)))
        self._graph.awaiting.extend(index for index in made if self._edges[index][0] != began)
        thread.blocked, thread.busy_until = False, 0

    def _built(self, build: Wait, moment: int) -> None:
        thread = self._threads[build.track.thread]
        subject = self._subject(build.call, "build", build.account, build.source) + _COMPILING
        work = moment - self._moments[thread.node]
        thread.node = self._node(moment, thread.node, 0, subject, work, subject)
        thread.blocked = False

    def _joined(self, join: Join, moment: int) -> None:
        """Whoever was last seen at work is taken to have ended a wait on a condition."""
        thread = self._threads[join.thread]
        others = [t for t in self._threads.values() if t is not thread and not t.blocked]
        if join.other is not None:
            others = [t for t in others if t is self._threads.get(join.other)]
        other = max(others, key=lambda t: self._moments[t.node], default=None)
        thread.blocked = False
        if other is not None:
            # A thread that had ended before the join began did not work all the way up to it.
            at_once = moment - join.start_ns < BLOCKED_CALL_NS
            handover = other.node if at_once else self._advance(other, moment)
            thread.node = self._after(moment, thread.node, [handover], thread.host, 0, 0, "joining")

    # ---- Queues

    def _everything(self, queue: _Queue, subject: int) -> list[int]:
        """One node after all that the queue holds, which keeps the number of edges linear."""
        if len(queue.since_barrier) > 1:
            queue.since_barrier = [self._as_soon_as(queue.since_barrier, subject)]
        return queue.everything()[:]

    def _as_soon_as(self, nodes: list[int], subject: int) -> int:
        moment = max(self._moments[node] for node in nodes)
        return self._after(moment, None, nodes, subject, 0, subject, "marking")

    def _call(self, command: Command, moment: int, subject: int) -> int | None:
        if command.track is None:
            return None
        thread = self._thread(command.track.thread, moment)
        if thread.blocked:  # It is the transfer that this wait is for.
            return thread.node
        node = self._advance(thread, moment)
        thread.busy_until, thread.busy_with = command.returned_ns or 0, subject + _CALLING
        return node

    def _mark(self, marker: Command, moment: int) -> None:
        subject = self._subject(marker.name, "sync", marker.account, marker.source)
        queue = self._queues[marker.device, marker.queue]
        before = [self._nodes[id] for id in marker.after if id in self._nodes]
        if queue.in_order or not marker.after:
            before += self._everything(queue, subject + _CALLING)
        elif queue.barrier is not None:
            before.append(queue.barrier)
        called = self._call(marker, moment, subject) or 0
        node = self._nodes[marker.id] = self._as_soon_as([called, *before], subject + _CALLING)
        if queue.in_order or marker.name == "barrier":
            queue.barrier = node
        if not queue.in_order:
            queue.since_barrier.append(node)

    def _enqueue(self, command: Command, moment: int) -> None:
        subject = self._subject(command.name, command.kind, command.account, command.source)
        queue, calling = self._queues[command.device, command.queue], subject + _CALLING
        called = self._call(command, moment, subject)
        before = [] if queue.barrier is None else [queue.barrier]
        if command.after:
            before += [self._nodes[id] for id in command.after if id in self._nodes]

        work, warmup = command.duration_ns, command.warmup_ns
        end = self._to_host(command)(command.end_ns or 0)
        if self._shared:
            before += self._held_up_by(end - work - warmup, [called or 0, *before], command.device)
        first = len(self._edges)
        if warmup:
            start = self._after(
                end - work, called, before, calling, warmup, subject + _COMPILING, ""
            )
            node = self._node(end, start, 0, calling, work, subject)
        else:
            node = self._after(end, called, before, calling, work, subject, "starting")
        self._nodes[command.id] = node
        if command.id is not None:
            self._graph.edges_of_command[command.id] = list(range(first, len(self._edges)))
            if called is not None:
                self._graph.call_of_command[command.id] = called
        if queue.in_order:
            queue.barrier = node
            queue.ends.append(node)
        else:
            queue.since_barrier.append(node)
            insort(queue.ends, node, key=self._moments.__getitem__)
        if command.track and (command.returned_ns or 0) - moment > BLOCKED_CALL_NS:
            self._unblock(self._threads[command.track.thread], queue, calling)

    def _held_up_by(self, moment: int, before: list[int], device: int | None = None) -> list[int]:
        """The command that ended just as something happened which had long been due.

        A device has room for only so many, and NVIDIA ends one thread's wait with another's.
        """
        moment_of = self._moments.__getitem__
        if moment - max(map(moment_of, before)) <= 2 * BLOCKED_CALL_NS:
            return []
        latest = [
            queue.ends[ended - 1]
            for key, queue in self._queues.items()
            if device in (None, key[0])
            and (ended := bisect_right(queue.ends, moment, key=moment_of))
        ]
        node = max(latest, key=moment_of, default=0)
        return [node] if moment - moment_of(node) < BLOCKED_CALL_NS else []

    def _unblock(self, thread: _Thread, queue: _Queue, subject: int) -> None:
        """A driver blocks an enqueue when its queue is full, or to copy from pageable memory."""
        returned = thread.busy_until
        ended = bisect_right(queue.ends, returned, key=self._moments.__getitem__)
        if not thread.blocked and ended:
            freed, called = queue.ends[ended - 1], self._moments[thread.node]
            if returned - self._moments[freed] < (returned - called) // 2:
                thread.node = self._after(returned, thread.node, [freed], subject, 0, 0, "freeing")


def _main_thread(snapshot: Snapshot) -> int:
    if (ident := snapshot.processes[0].thread) is not None:
        return ident
    timeline = snapshot.timeline
    items: list[Any] = [*timeline.blocks, *timeline.waits, *timeline.commands]
    tracks = [item.track for item in items if item.track]
    return next((t.thread for t in (*(t for t in tracks if t.name == "MainThread"), *tracks)), 0)
