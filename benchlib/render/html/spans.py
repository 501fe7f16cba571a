"""The timeline as JSON values. spans.js reads them back.

A span is the time since the last one of its lane ended, its length, and its index in `kinds`. A
command adds the time since its call, and its device time less its length. A wait adds its blames.
Such differences compress well, and the timeline is most of a page.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from benchlib.analysis.advisor.ranking import Assessment
from benchlib.model import paths
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import MIN_WARMUP_NS, Block, Command, Wait
from benchlib.model.units import duration, scaled
from benchlib.render import layout
from benchlib.render.family import Placed, axes
from benchlib.render.html.targets import sampled_lines
from benchlib.render.layout import Compilation, CriticalPath, Panel, Span, Stretch
from benchlib.render.text import visible

Item = Block | Wait | Compilation | Command | Stretch | Process | Source | str
"""A `Source` is a line at which a sample found the program. A string is the cause of a sleep."""
Size = tuple[int, ...] | None
Drawn = dict[str, Any]


class Kind(NamedTuple):
    """What many spans have in common. The script calls it a span's `what`."""

    process: str
    """Its label, if there are several."""
    type: str
    account: str = ""
    name: str | None = None
    at: Source | None = None
    bound: str | None = None
    critical: bool = False
    nbytes: int | None = None
    global_size: Size = None
    local_size: Size = None
    program: str | None = None
    warmup_ns: int = 0


def timeline(snapshot: Snapshot, assessment: Assessment) -> dict[str, Any]:
    named = [each.sources for each in assessment.changes if each.evidence.spans == "host"]
    lines = [[at for each in assessment.host for at in each.sources[:1]], *named]
    kinds: dict[tuple[Any, ...], int] = {}
    panels: list[Drawn] = []
    for axis in axes(snapshot):
        drawn = []
        for placed in axis:
            path = CriticalPath.of(assessment.run, snapshot) if assessment.run else None
            if placed.label:
                with assessment.attempt("a critical path"):
                    path = layout.critical_path(placed.snapshot)
            drawn += _Packer(placed, kinds, path, lines).panels()
        panels += _joined([panel for panel in drawn if panel["onHostClock"]])
        panels += [panel for panel in drawn if not panel["onHostClock"]]
    return {"panels": panels, "kinds": _described_all(kinds, [snapshot])}


def on_one_axis(everyone: Sequence[Placed]) -> dict[str, Any]:
    """A timeline of one panel, whatever their clocks, and without critical paths."""
    kinds: dict[tuple[Any, ...], int] = {}
    drawn = [panel for placed in everyone for panel in _Packer(placed, kinds).panels()]
    snapshots = [placed.snapshot for placed in everyone]
    return {"panels": _joined(drawn), "kinds": _described_all(kinds, snapshots)}


def _joined(panels: list[Drawn]) -> list[Drawn]:
    lists = {key: [each for panel in panels for each in panel[key]] for key in ("rows", "paths")}
    return [panel | lists for panel in panels[:1]]


class _Packer:
    """Of one process. `lines` are those whose samples get a row."""

    def __init__(
        self,
        placed: Placed,
        kinds: dict[tuple[Any, ...], int],
        path: CriticalPath | None = None,
        lines: Iterable[Sequence[Source | None]] = (),
    ) -> None:
        self._placed, self._snapshot, self._kinds, self._path = placed, placed.snapshot, kinds, path
        self._samples: dict[Source, list[int]] = {}
        for sources in lines:
            self._samples |= sampled_lines(self._snapshot, sources)

    def panels(self) -> list[Drawn]:
        return list(map(self._panel, self._placed.panels()))

    def _panel(self, panel: Panel) -> Drawn:
        snapshot, label, threads, tasks = self._snapshot, self._placed.label, [], []
        self._start_ns = self._placed.start_ns if panel.on_host_clock else 0
        if panel.on_host_clock and (life := self._placed.life):
            threads.append(self._row(label, "process", life, 0))
        cut_ns = layout.threads_cut_ns(snapshot)
        sleeps = layout.sleeps(snapshot) if panel.on_host_clock else {}
        main = snapshot.processes[0].thread if snapshot.processes else None
        for track in sorted(panel.threads | sleeps, key=lambda track: track.thread != main):
            stays: Sequence[Span[Item]] = panel.threads.get(track, [])
            stays = layout.drawing_order([*stays, *sleeps[track]]) if track in sleeps else stays
            if track.task:
                group = f"{label}: tasks" if label else "Tasks"
                tasks.append(self._row(group, visible(track.name), stays, cut_ns))
            else:
                threads.append(self._row(label or "Threads", visible(track.name), stays, cut_ns))
        for source, moments in self._samples.items() if panel.on_host_clock else ():
            samples = [Span(t, t, source) for t in moments]
            threads.append(self._row(label or "Samples", source, samples, 0))
        queues = []
        for key, cut_ns in layout.queues_cut_ns(snapshot, panel).items():
            device = snapshot.devices[key[0]]
            twins = sum(other.name == device.name for other in snapshot.devices) > 1
            group = f"{device.name} ({key[0]})" if twins else device.name
            group += "" if panel.on_host_clock else ", on its own clock"
            if label:  # With many processes, a heading for each one's only device takes the room.
                is_alone = panel.on_host_clock and len(snapshot.devices) == 1
                group = label if is_alone else f"{label}: {group}"
            spans = layout.with_warmups(panel.queues[key])
            queues.append(self._row(group, visible(device.queues[key[1]].name), spans, cut_ns))
        path = self._path.spans if self._path and panel.on_host_clock else None
        return {
            "rows": threads + queues + tasks,
            "onHostClock": panel.on_host_clock,
            "paths": [(label, self._lane(path))] if path else [],
        }

    def _row(
        self, group: str, name: str | Source, spans: Sequence[Span[Item]], cut_ns: int
    ) -> dict[str, Any]:
        lanes = [self._lane(lane) for lane in layout.lanes(spans)]
        cut_ns = cut_ns and cut_ns + self._start_ns
        return {"group": visible(group), "name": name, "lanes": lanes, "cut": cut_ns}

    def _lane(self, spans: Iterable[Span[Item]]) -> list[list[object]]:
        packed, reached_ns, label = [], -self._start_ns, self._placed.label
        for span in spans:
            item, length_ns = span.item, span.end_ns - span.start_ns
            kind = self._kinds.setdefault((label, *self._kind(item, span.end_ns)), len(self._kinds))
            values: list[object] = [span.start_ns - reached_ns, length_ns, kind]
            if isinstance(item, Command):
                called_ns = item.called_ns if self._snapshot.devices[item.device].clock else None
                delay_ns = None if called_ns is None else span.start_ns - called_ns
                values += delay_ns, item.duration_ns - length_ns
            elif isinstance(item, Wait):
                for blame in item.blames:
                    cause = visible(blame.name), visible(blame.enqueued_in), blame.warmup
                    values.append((*cause, blame.wait_ns))
            packed.append(values)
            reached_ns = span.end_ns
        return packed

    def _kind(self, item: Item, end_ns: int) -> tuple[Any, ...]:
        """The fields of its `Kind` from `type` on, which takes several times as long to make."""
        if isinstance(item, Stretch):
            return "path", item.account, item.name, item.source, item.bound
        if isinstance(item, Command):
            critical = self._path is not None and self._path.holds(item, end_ns)
            details = item.nbytes, item.global_size, item.local_size, item.program, item.warmup_ns
            return "command", item.account, item.name, item.source, None, critical, *details
        if isinstance(item, Wait):
            return "wait", item.account, item.call, item.source
        if isinstance(item, Block):
            return "block", item.account, paths.label(item.account)
        if isinstance(item, Compilation):
            return "compiling", item.account, item.kernel, item.source
        if isinstance(item, Process):
            return "process", "", self._placed.label
        return ("asleep", "", item) if isinstance(item, str) else ("sample", "", None, item)


def _described_all(kinds: Iterable[tuple[Any, ...]], snapshots: Iterable[Snapshot]) -> list[Drawn]:
    operations = (op for snapshot in snapshots for a in snapshot.accounts for op in a.operations)
    options = {variant.program: variant.options for op in operations for variant in op.variants}
    return [_described(Kind(*fields), options) for fields in kinds]


def _described(kind: Kind, options: dict[str | None, str | None]) -> dict[str, Any]:
    """Its fields, with a command's details in words. `sizes` and `program` tell its variant."""
    known = sizes(kind.global_size, kind.local_size)
    said = [
        kind.nbytes is not None and scaled(kind.nbytes, "B"),
        known,
        kind.program and options.get(kind.program) and f"built with {options[kind.program]}",
        kind.warmup_ns >= MIN_WARMUP_NS and f"compiled for {duration(kind.warmup_ns)} first",
    ]
    fields = kind._asdict() | {"sizes": known, "details": " · ".join(s for s in said if s)}
    return {key: visible(v) if isinstance(v, str) else v for key, v in fields.items()}


def sizes(global_size: Size, local_size: Size) -> str:
    both = ("global", global_size), ("local", local_size)
    return " · ".join(f"{name} size {'×'.join(map(str, size))}" for name, size in both if size)
