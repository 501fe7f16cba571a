"""Packs the timeline, which is most of a page. spans.js reads it back.

A lane is a string of numbers. Each span adds the time since the last one ended, its length, and
its index in `kinds`. A command then adds the time since its call, its device time less its length,
and its index in `remarks`. A wait adds how many blames it has, and for each its index in `causes`
and its time.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from operator import sub
from typing import Any, TypeVar

from benchlib.analysis.advisor.ranking import Assessment
from benchlib.model import paths
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import Block, Command, Wait
from benchlib.model.units import duration, scaled
from benchlib.render import layout
from benchlib.render.accounts import MIN_WARMUP_NS
from benchlib.render.html.places import Places
from benchlib.render.html.targets import sampled_lines
from benchlib.render.layout import Compilation, CriticalPath, Panel, Sleep, Span
from benchlib.render.text import visible

T = TypeVar("T")
Item = Block | Wait | Compilation | Command | Sleep | Source
"""A `Source` is a line at which a sample found the program."""
Size = tuple[int, ...] | None

_DIGITS = "".join(c for c in map(chr, range(ord("#"), ord("~") + 1)) if c not in "<\\")
"""The first half ends a number, and the second goes on. None needs an escape in the page."""
_BASE = len(_DIGITS) // 2
_MINUS = "!"


class _Numbered(dict[T, int]):
    def __missing__(self, entry: T) -> int:
        return self.setdefault(entry, len(self))


def _digits(number: int) -> str:
    """The lowest digit first."""
    left, text = abs(number), _MINUS * (number < 0)
    while left >= _BASE:
        text += _DIGITS[_BASE + left % _BASE]
        left //= _BASE
    return text + _DIGITS[left]


_PAIR = _BASE**2
_LAST_PAIRS = [_digits(number) for number in range(_PAIR)]
_LOW_PAIRS = [_digits(_PAIR + number)[:2] for number in range(_PAIR)]


def _packed(numbers: Iterable[int]) -> str:
    """Numbers of up to four digits are looked up, since a large page has millions."""
    last, low, pair, most = _LAST_PAIRS, _LOW_PAIRS, _PAIR, _PAIR**2
    return "".join(
        [
            (last[n] if n < pair else low[n % pair] + last[n // pair])
            if 0 <= n < most
            else _digits(n)
            for n in numbers
        ]
    )


def timeline(snapshot: Snapshot, assessment: Assessment, places: Places) -> dict[str, Any]:
    def spelled_out(entry: Iterable[object]) -> list[object]:
        named = (places.line(value) if isinstance(value, Source) else value for value in entry)
        return [visible(value) if isinstance(value, str) else value for value in named]

    variants = (v for a in snapshot.accounts for op in a.operations for v in op.variants)
    packer, options = _Packer(snapshot, assessment), {v.program: v.options for v in variants}
    return {
        "panels": [packer.panel(panel, places) for panel in layout.panels(snapshot)],
        "digits": _DIGITS,
        "kinds": list(map(spelled_out, packer.kinds)),
        "causes": list(map(spelled_out, packer.causes)),
        "remarks": [_remarks(options, *entry) for entry in packer.remarks],
    }


class _Packer:
    def __init__(self, snapshot: Snapshot, assessment: Assessment) -> None:
        self._snapshot = snapshot
        self._path = CriticalPath.of(assessment.run) if assessment.run else None
        self._samples = {
            source: moments
            for advice in assessment.changes
            for source, moments in sampled_lines(snapshot, advice).items()
        }
        self.kinds = _Numbered[tuple[object, ...]]()
        """What many spans have in common. spans.js names the fields."""
        self.causes = _Numbered[tuple[str, str, bool]]()
        self.remarks = _Numbered[tuple[int | None, Size, Size, str | None, int]]()

    def panel(self, panel: Panel, places: Places) -> dict[str, Any]:
        snapshot, threads, tasks = self._snapshot, [], []
        cut_ns = layout.threads_cut_ns(snapshot)
        sleeps = layout.sleeps(snapshot) if panel.on_host_clock else {}
        main = snapshot.processes[0].thread if snapshot.processes else None
        for track in sorted(panel.threads | sleeps, key=lambda track: track.thread != main):
            stays: Sequence[Span[Item]] = panel.threads.get(track, [])
            stays = layout.drawing_order([*stays, *sleeps[track]]) if track in sleeps else stays
            if track.task:
                tasks.append(self._row("Tasks", track.name, stays, cut_ns))
            else:
                threads.append(self._row("Threads", track.name, stays, cut_ns))
        for source, moments in self._samples.items() if panel.on_host_clock else ():
            samples = [Span(ns, ns, source) for ns in moments]
            threads.append(self._row("Samples", places.line(source) or "", samples, 0))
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
            "path": self._path_lane(self._path) if self._path and panel.on_host_clock else None,
        }

    def _row(
        self, group: str, name: str, spans: Sequence[Span[Item]], cut_ns: int
    ) -> dict[str, Any]:
        lanes = [self._lane(lane) for lane in layout.lanes(spans)]
        return {"group": visible(group), "name": visible(name), "lanes": lanes, "cut": cut_ns}

    def _lane(self, spans: Iterable[Span[Item]]) -> str:
        numbers: list[int] = []
        reached, kinds = 0, self.kinds
        for span in spans:
            item, start_ns = span.item, span.start_ns
            numbers += start_ns - reached, (reached := span.end_ns) - start_ns
            if isinstance(item, Command):
                numbers += self._command(item, start_ns, reached)
            elif isinstance(item, Wait):
                numbers += kinds["wait", item.account, item.call, item.source], len(item.blames)
                for blame in item.blames:
                    cause = self.causes[blame.name, blame.enqueued_in, blame.warmup]
                    numbers += cause, blame.wait_ns
            elif isinstance(item, Block):
                numbers.append(kinds["block", item.account, paths.label(item.account)])
            elif isinstance(item, Compilation):
                numbers.append(kinds["compiling", item.account, item.kernel, item.source])
            elif isinstance(item, Sleep):
                numbers.append(kinds["asleep", "", item.cause])
            else:
                numbers.append(kinds["sample", "", None, item])
        return _packed(numbers)

    def _path_lane(self, path: CriticalPath) -> str:
        used = ((index, path.stretches[index]) for index in dict.fromkeys(path.order))
        kinds = {at: self.kinds["path", s.account, s.name, s.source, s.bound] for at, s in used}
        gaps = chain(path.moments_ns[:1], repeat(0))
        lengths = map(sub, path.moments_ns[1:], path.moments_ns)
        spans = zip(gaps, lengths, map(kinds.__getitem__, path.order), strict=False)
        return _packed(chain.from_iterable(spans))

    def _command(self, c: Command, start_ns: int, end_ns: int) -> tuple[int, int, int, int]:
        critical = self._path is not None and self._path.holds(c, end_ns)
        called_ns = c.called_ns if self._snapshot.devices[c.device].clock else None
        called = called_ns is not None
        return (
            self.kinds["command", c.account, c.name, c.source, None, critical, called],
            0 if called_ns is None else start_ns - called_ns,
            c.duration_ns - (end_ns - start_ns),
            self.remarks[c.nbytes, c.global_size, c.local_size, c.program, c.warmup_ns],
        )


def _remarks(
    options: dict[str | None, str | None],
    nbytes: int | None,
    global_size: Size,
    local_size: Size,
    program: str | None,
    warmup_ns: int,
) -> tuple[str, str, str | None]:
    """What is said of a command, and the `sizes` and the program that tell its variant."""
    said = [] if nbytes is None else [scaled(nbytes, "B")]
    said += filter(None, [known := sizes(global_size, local_size)])
    if program and options.get(program):
        said.append(visible(f"built with {options[program]}"))
    if warmup_ns >= MIN_WARMUP_NS:
        said.append(f"compiled for {duration(warmup_ns)} before it started")
    return " · ".join(said), known, program


def sizes(global_size: Size, local_size: Size) -> str:
    both = ("global", global_size), ("local", local_size)
    return " · ".join(f"{name} size {'×'.join(map(str, size))}" for name, size in both if size)
