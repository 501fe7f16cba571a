"""The program's own functions and lines in two runs, matched by name and text, not by place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import attrs

from benchlib.analysis.compare import noise
from benchlib.analysis.compare.sides import Side, divided
from benchlib.model import paths
from benchlib.model.calls import Call, Enqueued, Figures, Line, cost_ns, total
from benchlib.model.diff import Change, CodeRow, Row, status_of
from benchlib.model.names import MODULE, Names
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.sums import grouped

OF_THE_RUN, OF_ITSELF = 0.02, 0.1
"""A change is listed if it is both of these shares."""

_Code = dict[tuple[tuple[str, ...], str | None], Call | Line]
"""The figures of one run, by call path, or by the function and the text of a line."""


def code_rows(
    before: Side, after: Side, rows: Iterable[Row], builds_differ: bool
) -> tuple[tuple[CodeRow, ...], tuple[CodeRow, ...]]:
    """The calls and the lines that changed. `rows` have judged the kernels and transfers."""
    if not (before.snapshot.calls and after.snapshot.calls):
        return (), ()
    judge = _Judge(before, after, rows, builds_differ)
    calls = judge.changed(*map(_matched, (before, after), _named(before.snapshot, after.snapshot)))
    lines = _matched(before, before.snapshot.lines), _matched(after, after.snapshot.lines)
    # A line of which one run lacks the text would pass for added or gone.
    costly = (key for side in lines for key in side if cost_ns(side[key]) >= judge.smallest_ns)
    blind = {path for path, text in costly if text is None}
    with_text = (row for row in judge.changed(*lines) if row.text is not None)
    kept = (row for row in with_text if row.status == "kept" or row.path not in blind)
    return tuple(calls), tuple(kept)


def _named(old: Snapshot, new: Snapshot) -> tuple[list[Call], list[Call]]:
    """The calls of each run, with their files where a function's name does not tell them apart."""
    have_files = all(any(call.files for call in run.calls) for run in (old, new))
    with_file = Names(old).with_file | Names(new).with_file if have_files else set()

    def paths_of(run: Snapshot) -> list[tuple[str, ...]]:
        names = Names(run)
        return [names.path(call, with_file) for call in run.calls]

    def scripts(run: Snapshot) -> set[str]:
        return {path[0] for path in paths_of(run) if path and path[0].startswith(MODULE)}

    # A script may have been renamed, and the only one needs no name.
    olds, news = scripts(old), scripts(new)
    is_renamed = len(olds - news) == len(news - olds) == 1
    unnamed = olds ^ news if is_renamed else olds | news if len(olds | news) == 1 else set()

    def calls(run: Snapshot) -> list[Call]:
        return [
            attrs.evolve(call, path=(MODULE, *path[1:]) if path and path[0] in unnamed else path)
            for call, path in zip(run.calls, paths_of(run), strict=True)
        ]

    return calls(old), calls(new)


def _matched(side: Side, parts: Iterable[Call | Line]) -> _Code:
    groups = grouped(
        sorted(parts, key=cost_ns, reverse=True),
        lambda part: (
            (part.path, None) if isinstance(part, Call) else ((part.function,), part.text or None)
        ),
    )
    return {key: _mean(side, same) for key, same in groups.items()}


def _mean(side: Side, parts: list[Call | Line]) -> Call | Line:
    """The first of them, with the figures of all in one run."""
    figures, runs = total(parts), side[paths.ROOT].runs
    return attrs.evolve(
        figures,
        host_ns=figures.host_ns and divided(figures.host_ns, runs),
        wait_ns=divided(figures.wait_ns, runs),
        build_ns=divided(figures.build_ns, runs),
        operations=tuple(
            Enqueued(op.name, op.kind, *(divided(n, runs) for n in attrs.astuple(op)[2:]))
            for op in figures.operations
        ),
    )


class _Judge:
    def __init__(self, before: Side, after: Side, rows: Iterable[Row], builds_differ: bool) -> None:
        both, self._builds_differ = (before, after), builds_differ
        wholes = [_mean(side, list(side.snapshot.calls)) for side in both]
        self.smallest_ns = max(OF_THE_RUN * max(map(cost_ns, wholes)), 1)
        self._absent = [Line("", 0, "", host_ns=whole.host_ns and 0) for whole in wholes]
        self._elapsed_ns = max(side.snapshot.elapsed_ns or 0 for side in both)
        self._warmups_ns = abs(after.total("warmup_ns") - before.total("warmup_ns"))
        self._real_ns = Counter[str]()
        for row in rows:
            if row.name is not None:
                self._real_ns[row.name] += row.device_ns.real

    def changed(self, olds: _Code, news: _Code) -> list[CodeRow]:
        """The rows that changed materially: the largest real change first, then the others."""
        rows = []
        for key in olds | news:
            old, new = olds.get(key, self._absent[0]), news.get(key, self._absent[1])
            if any(map(self._is_material, times := self._times(old, new))):
                source = next((Source(at.file, at.line) for at in (new, old) if at.line), None)
                rows.append(CodeRow(*key, source, status_of(key in olds, key in news), *times))
        return sorted(rows, key=_size, reverse=True)

    def _is_material(self, change: Change) -> bool:
        return abs(change.delta or 0) >= max(self.smallest_ns, OF_ITSELF * (change.old or 0))

    def _times(self, old: Figures, new: Figures) -> tuple[Change, Change, Change, Change]:
        host = Change(old.host_ns, new.host_ns)
        if old.host_ns is not None and new.host_ns is not None:
            error_ns = noise.sampling_error_ns(old.host_ns + new.host_ns, self._elapsed_ns)
            host = attrs.evolve(host, real=noise.lone_change(old.host_ns, new.host_ns, error_ns))
        waited = noise.lone_change(old.wait_ns, new.wait_ns, self._warmups_ns)
        built = noise.lone_change(old.build_ns, new.build_ns) if self._builds_differ else 0
        wait = Change(old.wait_ns, new.wait_ns, waited)
        return host, wait, self._device(old, new), Change(old.build_ns, new.build_ns, built)

    def _device(self, old: Figures, new: Figures) -> Change:
        """The change in device time. For as many commands as before, their own rows judge it."""
        old_ns, new_ns = _known_device_ns(old), _known_device_ns(new)
        if old_ns is None or new_ns is None:
            return Change(old_ns, new_ns)
        olds, news = ({op.name: op for op in figures.operations} for figures in (old, new))
        real = 0
        for name in olds | news:
            absent = Enqueued(name, "other", 0, 0, 0)
            was, now = olds.get(name, absent), news.get(name, absent)
            delta = now.device_ns - was.device_ns
            recounted = abs(now.count - was.count) > OF_ITSELF * was.count
            real += delta if recounted else noise.within(delta, self._real_ns[name])
        real = noise.within(real, new_ns - old_ns)
        return Change(old_ns, new_ns, real if abs(real) > noise.DRIFT * old_ns else 0)


def _known_device_ns(figures: Figures) -> int | None:
    untimed = any(op.count and not op.timed for op in figures.operations)
    return None if untimed else figures.device_ns


def _size(row: CodeRow) -> tuple[int, int]:
    changes = row.times.values()
    return max(abs(c.real) for c in changes), max(abs(c.delta or 0) for c in changes)
