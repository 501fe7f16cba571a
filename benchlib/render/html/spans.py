"""Packs the timeline, which is most of a page. spans.js reads it back.

A lane is a string of numbers. Each span adds the time since the last one ended, its length, and
its index in `kinds`. A command then adds the time since its call, its device time less its length,
and its index in `remarks`. A wait adds how many blames it has, and for each its index in `causes`
and its time.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from benchlib.analysis.critical_path.graph import Graph
from benchlib.model import paths
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Block, Command, Wait
from benchlib.render import layout
from benchlib.render.accounts import MIN_WARMUP_NS
from benchlib.render.html.places import Places
from benchlib.render.layout import Compilation, CriticalPath, Panel, Span, Stretch
from benchlib.render.text import visible
from benchlib.render.units import duration, scaled

T = TypeVar("T")
Item = Block | Wait | Compilation | Command | Stretch

_DIGITS = "".join(c for c in map(chr, range(ord("#"), ord("~") + 1)) if c not in "<\\")
"""The first half ends a number, and the second goes on. None needs an escape in the page."""
_BASE = len(_DIGITS) // 2


class _Kind(NamedTuple):
    """What many spans have in common."""

    type: str
    account: str
    name: str | None
    at: str | None = None
    bound: str | None = None
    """Of a stretch of the critical path."""
    critical: bool = False
    called: bool = False
    """Whether the time since a command's call is known."""


class _Numbered(dict[T, int]):
    def __missing__(self, entry: T) -> int:
        return self.setdefault(entry, len(self))


def timeline(snapshot: Snapshot, run: Graph | None, places: Places) -> dict[str, Any]:
    packer = _Packer(snapshot, CriticalPath.of(run) if run else None, places)
    return {
        "panels": [packer.panel(panel) for panel in layout.panels(snapshot)],
        "digits": _DIGITS,
        "kinds": [_spelled_out(kind) for kind in packer.kinds],
        "causes": [_spelled_out(cause) for cause in packer.causes],
        "remarks": list(packer.remarks),
    }


def _spelled_out(entry: Iterable[object]) -> list[object]:
    return [visible(value) if isinstance(value, str) else value for value in entry]


class _Packer:
    def __init__(self, snapshot: Snapshot, path: CriticalPath | None, places: Places) -> None:
        self._snapshot, self._path = snapshot, path
        self._at = lru_cache(None)(places.line)
        self.kinds = _Numbered[_Kind]()
        self.causes = _Numbered[tuple[str, str, bool]]()
        self.remarks = _Numbered[tuple[str, ...]]()

    def panel(self, panel: Panel) -> dict[str, Any]:
        snapshot, threads, tasks = self._snapshot, [], []
        cut_ns = layout.threads_cut_ns(snapshot)
        for track, stays in panel.threads.items():
            if track.task:
                tasks.append(self._row("Tasks", track.name, stays, cut_ns))
            else:
                threads.append(self._row("Threads", track.name, stays, cut_ns))
        queues = []
        for key, cut_ns in layout.queues_cut_ns(snapshot, panel).items():
            device = snapshot.devices[key[0]]
            twins = sum(other.name == device.name for other in snapshot.devices) > 1
            group = f"{device.name} ({key[0]})" if twins else device.name
            group += "" if panel.on_host_clock else ", on its own clock"
            spans = layout.with_warmups(panel.queues[key])
            queues.append(self._row(group, device.queues[key[1]].name, spans, cut_ns))
        return {
            "rows": threads + queues + tasks,
            "onHostClock": panel.on_host_clock,
            "path": self._lane(self._path.spans) if self._path and panel.on_host_clock else None,
        }

    def _row(
        self, group: str, name: str, spans: Sequence[Span[Item]], cut_ns: int
    ) -> dict[str, Any]:
        lanes = [self._lane(lane) for lane in layout.lanes(spans)]
        return {"group": visible(group), "name": visible(name), "lanes": lanes, "cut": cut_ns}

    def _lane(self, spans: Iterable[Span[Item]]) -> str:
        numbers: list[int] = []
        reached = 0
        for span in spans:
            numbers += (span.start_ns - reached, span.end_ns - span.start_ns, *self._details(span))
            reached = span.end_ns
        return "".join(map(_digits, numbers))

    def _details(self, span: Span[Item]) -> Iterator[int]:
        item, kinds = span.item, self.kinds
        if isinstance(item, Block):
            yield kinds[_Kind("block", item.account, paths.label(item.account))]
            return
        at = self._at(item.source)
        if isinstance(item, Stretch):
            yield kinds[_Kind("path", item.account, item.name, at, item.bound, critical=True)]
        elif isinstance(item, Compilation):
            yield kinds[_Kind("compiling", item.account, item.kernel, at)]
        elif isinstance(item, Wait):
            yield kinds[_Kind("wait", item.account, item.call, at)]
            yield len(item.blames)
            for blame in item.blames:
                yield self.causes[blame.name, blame.enqueued_in, blame.warmup]
                yield blame.wait_ns
        else:
            critical = self._path is not None and self._path.holds(item, span.end_ns)
            called_ns = item.called_ns if self._snapshot.devices[item.device].clock else None
            called = called_ns is not None
            yield kinds[_Kind("command", item.account, item.name, at, None, critical, called)]
            yield 0 if called_ns is None else span.start_ns - called_ns
            yield item.duration_ns - (span.end_ns - span.start_ns)
            yield self.remarks[tuple(_remarks(item))]


def _digits(number: int) -> str:
    """The lowest digit first. Twice the number, or one less than that if it is negative."""
    left, text = 2 * abs(number) - (number < 0), ""
    while left >= _BASE:
        text += _DIGITS[_BASE + left % _BASE]
        left //= _BASE
    return text + _DIGITS[left]


def _remarks(command: Command) -> Iterator[str]:
    if command.nbytes is not None:
        yield scaled(command.nbytes, "B")
    if command.global_size:
        yield f"global size {'×'.join(map(str, command.global_size))}"
    if command.local_size:
        yield f"local size {'×'.join(map(str, command.local_size))}"
    if command.warmup_ns >= MIN_WARMUP_NS:
        yield f"compiled for {duration(command.warmup_ns)} before it started"
