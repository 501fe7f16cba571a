"""Chrome's trace events, for Perfetto: blocks on threads, commands on queues, arrows between."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, groupby
from typing import Any, TypeVar

from benchlib.analysis.compare.members import members_of
from benchlib.model import paths
from benchlib.model.errors import BenchlibError
from benchlib.model.history import History
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Block, Command, Track, Wait
from benchlib.render import layout, notes
from benchlib.render.family import Placed, axes
from benchlib.render.layout import MAX_HISTORIES, Compilation, Panel, Span, Stretch
from benchlib.render.legend import bound_label, title
from benchlib.render.text import visible

T = TypeVar("T")
Event = dict[str, Any]
OnHost = Block | Wait | Compilation | Command
"""On a thread, a command stands for the call that enqueued it."""

# Perfetto would show a \u escape in a name as it stands.
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def dumps(snapshots: Iterable[Snapshot]) -> str:
    """One trace of these runs. Processes that share a clock keep it, and each clock starts at 0."""
    ids = count(1)  # Perfetto wants every pid, tid and arrow to have a number of its own.
    lines: list[str] = []
    # Of two snapshots of one recording, the later contains the earlier, and replaces it.
    given = sorted(snapshots, key=lambda snapshot: snapshot.elapsed_ns or 0)
    processes = {process.id: process for snapshot in given for process in snapshot.processes}
    members = tuple(member for snapshot in given for member in members_of(snapshot))
    whole = (
        Snapshot(tuple(processes.values()), members=members) if len(processes) > 1 else given[-1]
    )
    titles = Counter(map(title, members))
    for axis in axes(whole):
        traces = []
        for placed in axis:
            name = title(placed.snapshot)
            name += f", {placed.label}" if placed.label and titles[name] > 1 else ""
            if not (drawn := placed.panels()):
                raise _refusal(placed.snapshot)
            traces += [_Trace(name, placed, panel, ids) for panel in drawn]
        zero_ns = min((trace.first_ns for trace in traces if trace.on_host_clock), default=0)
        for trace in traces:
            lines += map(_encode, trace.events(zero_ns if trace.on_host_clock else trace.first_ns))
    if not lines:
        raise _refusal(whole)
    events = ",\n".join(lines)
    return f'{{"traceEvents":[\n{events}\n],"displayTimeUnit":"ns"}}\n'


def _refusal(snapshot: Snapshot) -> BenchlibError:
    return BenchlibError(f"cannot make a trace of this run: {layout.why_empty(snapshot)}")


class _Trace:
    """The events of one panel."""

    def __init__(self, name: str, placed: Placed, panel: Panel, ids: Iterator[int]) -> None:
        self._name, self._placed, self._ids, snapshot = name, placed, ids, placed.snapshot
        self.on_host_clock = panel.on_host_clock
        self._threads: dict[Track, list[Span[OnHost]]]
        self._threads = {track: list(row) for track, row in panel.threads.items()}
        self._arrows: dict[int, int] = {}  # By identity, since two commands can be equal.
        for track, call in _calls(panel):
            self._threads.setdefault(track, []).append(call)
            self._arrows[id(call.item)] = next(ids)
        self._queues = {key: layout.with_warmups(row) for key, row in panel.queues.items()}

        self._path = layout.critical_path(snapshot) if panel.on_host_clock else None
        self._histories = layout.histories(snapshot)[:MAX_HISTORIES] if panel.on_host_clock else []
        self._cuts = _cuts(snapshot, panel) if panel.on_host_clock else []
        self._life = placed.life if panel.on_host_clock else []
        rows: list[Sequence[Span[object]]] = [*self._threads.values(), *self._queues.values()]
        rows += [self._life, self._cuts, self._path.spans if self._path else []]
        starts = (span.start_ns for spans in rows for span in spans)
        self.first_ns = placed.start_ns + min(chain(starts, [0] if self._histories else []))

    def events(self, zero_ns: int) -> Iterator[Event]:
        """`zero_ns` is on the shared clock, as is `first_ns`."""
        self._zero = zero_ns - self._placed.start_ns
        process = self._name + (" (latest part only)" if self._cuts else "")
        if self._life or self._threads or self._path or self._cuts or self._histories:
            pid = next(self._ids)
            yield from _process(pid, process)
            yield from self._host(pid)
        for index, keys in groupby(self._queues, key=lambda key: key[0]):
            pid, device = next(self._ids), self._placed.snapshot.devices[index]
            clock = "" if self.on_host_clock else ", on its own clock"
            yield from _process(pid, f"{process}: {device.name}{clock}")
            for key in keys:
                name, packed = device.queues[key[1]].name, layout.lanes(self._queues[key])
                yield from self._row(pid, name, packed, self._on_device)

    def _host(self, pid: int) -> Iterator[Event]:
        life = _slice("process", self._name)
        yield from self._row(pid, "process", _stacks(self._life), lambda _: life)
        yield from self._row(pid, "cut from the timeline", _stacks(self._cuts), _cut)
        if self._path:
            yield from self._row(pid, "critical path", [self._path.spans], _stretch)
        for track, spans in self._threads.items():
            yield from self._row(pid, track.name, _stacks(spans), self._on_host)
        for history in self._histories:
            yield from self._counter(pid, history)

    def _row(
        self, pid: int, name: str, lanes: list[list[Span[T]]], describe: Callable[[Span[T]], Event]
    ) -> Iterator[Event]:
        for number, lane in enumerate(lanes, 1):
            tid = next(self._ids)
            yield _name("thread_name", pid, tid, name if number == 1 else f"{name} (lane {number})")
            for span in lane:
                start, length = span.start_ns - self._zero, span.end_ns - span.start_ns
                event = {"ph": "X", "pid": pid, "tid": tid, "ts": start / 1e3, "dur": length / 1e3}
                yield event | describe(span)

    def _counter(self, pid: int, history: History) -> Iterator[Event]:
        """A window without calls has no time per call, so the counter keeps its last value."""
        series = history.series
        time = "wall" if history.of_steps or history.operation is None else "device"
        name = visible(f"{history.label}: {time} time per call,")  # Perfetto adds the unit.
        for window, (calls, ns) in enumerate(zip(series.counts, series.totals_ns, strict=True)):
            if calls:
                start, value = window * series.window_ns - self._zero, {"ms": ns / calls / 1e6}
                yield {"ph": "C", "pid": pid, "ts": start / 1e3, "name": name, "args": value}

    def _on_host(self, span: Span[OnHost]) -> Event:
        item = span.item
        if isinstance(item, Block):
            return _slice("block", paths.label(item.account))
        if isinstance(item, Compilation):
            return _compilation(item)
        if isinstance(item, Wait):
            return _slice(
                "wait",
                f"waiting: {item.call}",
                blames=[notes.blame_sentence(blame) for blame in item.blames],
                unexplained_ns=item.unexplained_ns or None,
                source=item.source and visible(str(item.source)),
            )
        return _slice("enqueue", f"enqueue {item.name}") | self._arrow(item, "flow_out")

    def _on_device(self, span: Span[Command | Compilation]) -> Event:
        item = span.item
        if isinstance(item, Compilation):
            return _compilation(item)
        return _slice(
            item.kind,
            item.name,
            account=visible(paths.label(item.account)),
            device_ns=item.duration_ns,
            nbytes=item.nbytes,
            global_size=item.global_size,
            local_size=item.local_size,
            warmup_ns=item.warmup_ns or None,
            source=item.source and visible(str(item.source)),
            on_critical_path=self._path and self._path.holds(item, span.end_ns),
        ) | self._arrow(item, "flow_in")

    def _arrow(self, command: Command, end: str) -> Event:
        arrow = self._arrows.get(id(command))
        return {"bind_id": arrow, end: True} if arrow else {}


def _cuts(snapshot: Snapshot, panel: Panel) -> list[Span[str]]:
    ends_ns = {
        "blocks or waits": layout.threads_cut_ns(snapshot),
        "commands": max(layout.queues_cut_ns(snapshot, panel).values(), default=0),
    }
    return [Span(0, end_ns, what) for what, end_ns in ends_ns.items() if end_ns > 0]


def _calls(panel: Panel) -> Iterator[tuple[Track, Span[Command]]]:
    """The calls that enqueued the panel's commands, where the arrows start."""
    for span in chain.from_iterable(panel.queues.values()):
        command = span.item
        if panel.on_host_clock and command.track and command.called_ns is not None:
            # The clocks' error can put a command before its call, and Perfetto drops an arrow
            # that does not point forwards.
            called = min(command.called_ns, span.start_ns - 1)
            yield command.track, Span(called, command.returned_ns or command.called_ns, command)


def _stacks(spans: Iterable[Span[T]]) -> list[list[Span[T]]]:
    """Each span in the first lane where it nests: Perfetto drops those that partly overlap."""
    stacks: list[tuple[list[Span[T]], list[int]]] = []
    for span in layout.drawing_order(spans):
        for lane, open_ends in stacks:  # noqa: B007
            while open_ends and open_ends[-1] <= span.start_ns:
                open_ends.pop()
            if not open_ends or span.end_ns <= open_ends[-1]:
                break
        else:
            lane, open_ends = [], []
            stacks.append((lane, open_ends))
        lane.append(span)
        open_ends.append(span.end_ns)
    return [lane for lane, _ in stacks]


def _process(pid: int, name: str) -> Iterator[Event]:
    yield _name("process_name", pid, 0, name)
    yield {"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": pid}}


def _name(what: str, pid: int, tid: int, name: str) -> Event:
    return {"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": visible(name)}}


def _slice(category: str, name: str, **details: object) -> Event:
    known = {key: value for key, value in details.items() if value is not None}
    return {"cat": category, "name": visible(name)} | ({"args": known} if known else {})


def _compilation(item: Compilation) -> Event:
    return _slice(
        "compiling",
        "building" if item.kernel is None else f"compiling {item.kernel}",
        account=visible(paths.label(item.account)),
        source=item.source and visible(str(item.source)),
    )


def _stretch(span: Span[Stretch]) -> Event:
    bound, name = bound_label(span.item.bound), span.item.name
    return _slice("critical path", f"{bound}: {name}" if name else bound)


def _cut(span: Span[str]) -> Event:
    return _slice("cut", f"{span.item} were cut")
