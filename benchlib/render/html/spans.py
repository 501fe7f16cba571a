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
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import MIN_WARMUP_NS, Block, Command, Wait
from benchlib.model.units import duration, scaled
from benchlib.render import layout
from benchlib.render.html.targets import sampled_lines
from benchlib.render.layout import Compilation, CriticalPath, Panel, Span, Stretch
from benchlib.render.text import visible

Item = Block | Wait | Compilation | Command | Stretch | Source | str
"""A `Source` is a line at which a sample found the program. A string is the cause of a sleep."""
Size = tuple[int, ...] | None


class Kind(NamedTuple):
    """What many spans have in common. The script calls it a span's `what`."""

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
    packer = _Packer(snapshot, assessment)
    variants = (v for a in snapshot.accounts for op in a.operations for v in op.variants)
    options = {variant.program: variant.options for variant in variants}
    return {
        "panels": [packer.panel(panel) for panel in layout.panels(snapshot)],
        "kinds": [_described(Kind(*fields), options) for fields in packer.kinds],
    }


class _Packer:
    def __init__(self, snapshot: Snapshot, assessment: Assessment) -> None:
        self._snapshot = snapshot
        self._path = CriticalPath.of(assessment.run) if assessment.run else None
        named = [each.sources for each in assessment.changes if each.evidence.spans == "host"]
        self._samples = sampled_lines(
            snapshot, [at for h in assessment.host for at in h.sources[:1]]
        )
        for sources in named:
            self._samples |= sampled_lines(snapshot, sources)
        self.kinds: dict[tuple[Any, ...], int] = {}

    def panel(self, panel: Panel) -> dict[str, Any]:
        snapshot, threads, tasks = self._snapshot, [], []
        cut_ns = layout.threads_cut_ns(snapshot)
        sleeps = layout.sleeps(snapshot) if panel.on_host_clock else {}
        main = snapshot.processes[0].thread if snapshot.processes else None
        for track in sorted(panel.threads | sleeps, key=lambda track: track.thread != main):
            stays: Sequence[Span[Item]] = panel.threads.get(track, [])
            stays = layout.drawing_order([*stays, *sleeps[track]]) if track in sleeps else stays
            if track.task:
                tasks.append(self._row("Tasks", visible(track.name), stays, cut_ns))
            else:
                threads.append(self._row("Threads", visible(track.name), stays, cut_ns))
        for source, moments in self._samples.items() if panel.on_host_clock else ():
            threads.append(self._row("Samples", source, [Span(t, t, source) for t in moments], 0))
        queues = []
        for key, cut_ns in layout.queues_cut_ns(snapshot, panel).items():
            device = snapshot.devices[key[0]]
            twins = sum(other.name == device.name for other in snapshot.devices) > 1
            group = f"{device.name} ({key[0]})" if twins else device.name
            group += "" if panel.on_host_clock else ", on its own clock"
            spans = layout.with_warmups(panel.queues[key])
            queues.append(self._row(group, visible(device.queues[key[1]].name), spans, cut_ns))
        return {
            "rows": threads + queues + tasks,
            "onHostClock": panel.on_host_clock,
            "path": self._lane(self._path.spans) if self._path and panel.on_host_clock else None,
        }

    def _row(
        self, group: str, name: str | Source, spans: Sequence[Span[Item]], cut_ns: int
    ) -> dict[str, Any]:
        lanes = [self._lane(lane) for lane in layout.lanes(spans)]
        return {"group": visible(group), "name": name, "lanes": lanes, "cut": cut_ns}

    def _lane(self, spans: Iterable[Span[Item]]) -> list[list[object]]:
        packed, reached_ns = [], 0
        for span in spans:
            item, length_ns = span.item, span.end_ns - span.start_ns
            kind = self.kinds.setdefault(self._kind(item, span.end_ns), len(self.kinds))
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
        """The first fields of its `Kind`, which takes several times as long to make."""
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
        return ("asleep", "", item) if isinstance(item, str) else ("sample", "", None, item)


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
