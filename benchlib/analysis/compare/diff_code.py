"""The program's own functions and lines in two runs, matched by name and text, not by place."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import attrs

from benchlib.analysis.compare import noise
from benchlib.analysis.compare.sides import Side, divided
from benchlib.model import paths
from benchlib.model.calls import Call, Enqueued, Figures, Line, cost_ns, total
from benchlib.model.diff import Change, CodeRow, Row, status_of
from benchlib.model.names import MODULE, Names
from benchlib.model.source import Source

OF_THE_RUN, OF_ITSELF = 0.02, 0.1
"""A change is listed if it is both of these shares."""


class _Key(NamedTuple):
    """A call path, or the function and the text of a line."""

    path: tuple[str, ...]
    text: str | None = None


class _Code(NamedTuple):
    figures: Figures
    source: Source | None = None


def code_rows(
    before: Side, after: Side, rows: Iterable[Row], builds_differ: bool
) -> tuple[tuple[CodeRow, ...], tuple[CodeRow, ...]]:
    """The calls and the lines that changed. `rows` have judged the kernels and transfers."""
    if not (before.snapshot.calls and after.snapshot.calls):
        return (), ()
    judge = _Judge(before, after, rows, builds_differ)
    olds, news = Names(before.snapshot), Names(after.snapshot)
    shared = (olds.shared() | news.shared()) - {MODULE}  # The two scripts may have two names.

    def calls_of(side: Side, names: Names) -> dict[_Key, _Code]:
        named = (attrs.evolve(call, path=names.path(call, shared)) for call in side.snapshot.calls)
        return _matched(side, named)

    calls = judge.changed(calls_of(before, olds), calls_of(after, news))
    lines = [_matched(side, side.snapshot.lines) for side in (before, after)]
    # A line of which one run lacks the text would pass for added or gone.
    blind = {
        path
        for side in lines
        for (path, text), code in side.items()
        if text is None and cost_ns(code.figures) >= judge.smallest_ns
    }
    kept = (
        row
        for row in judge.changed(*lines)
        if row.text is not None and (row.status == "kept" or row.path not in blind)
    )
    return tuple(calls), tuple(kept)


def _matched(side: Side, parts: Iterable[Call | Line]) -> dict[_Key, _Code]:
    groups = defaultdict[_Key, list[Call | Line]](list)
    for part in sorted(parts, key=cost_ns, reverse=True):
        key = _Key(part.path) if isinstance(part, Call) else _Key((part.function,), part.text)
        groups[key].append(part)
    runs = side.divisor(paths.ROOT)
    return {
        key: _Code(
            _mean(total(same), runs), Source(same[0].file, same[0].line) if same[0].line else None
        )
        for key, same in groups.items()
    }


def _mean(figures: Figures, runs: int) -> Figures:
    return Figures(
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
        wholes = [_mean(total(list(s.snapshot.calls)), s.divisor(paths.ROOT)) for s in both]
        self.smallest_ns = max(OF_THE_RUN * max(map(cost_ns, wholes)), 1)
        self._absent = [_Code(Figures(host_ns=whole.host_ns and 0)) for whole in wholes]
        self._elapsed_ns = max(side.snapshot.elapsed_ns or 0 for side in both)
        self._warmups_ns = abs(after.warmups.total() - before.warmups.total())
        self._real_ns = Counter[str]()
        for row in rows:
            if row.name is not None:
                self._real_ns[row.name] += row.device_ns.real

    def changed(self, olds: dict[_Key, _Code], news: dict[_Key, _Code]) -> list[CodeRow]:
        """The rows that changed materially: the largest real change first, then the others."""
        rows = []
        for key in olds | news:
            old, new = olds.get(key, self._absent[0]), news.get(key, self._absent[1])
            status = status_of(key in olds, key in news)
            times = self._times(old.figures, new.figures)
            if any(map(self._is_material, times)):
                rows.append(CodeRow(key.path, key.text, new.source or old.source, status, *times))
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
        return (
            host,
            Change(old.wait_ns, new.wait_ns, waited),
            self._device(old, new),
            Change(old.build_ns, new.build_ns, built),
        )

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
