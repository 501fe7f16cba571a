"""`benchlib show --follow`: redraws a running job as its checkpoints change."""

from __future__ import annotations

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from benchlib.analysis.compare.merge import merge
from benchlib.cli.inputs import load_totals, matching
from benchlib.model import paths
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import duration, share
from benchlib.render import table
from benchlib.render.rows import Cell, Table, TableRow, cells
from benchlib.render.sheet import Sheet
from benchlib.render.text import emit, takes_escapes, visible
from benchlib.runtime.originals import time

POLL_S = 0.25
MOST_RATES = 12

_CLEAR = "\x1b[H\x1b[2J"


class _File(NamedTuple):
    version: object
    latest: Snapshot
    previous: Snapshot | None


def follow(patterns: Sequence[str], width: int | None, options: dict[str, Any]) -> None:
    """Until every process has ended, or Ctrl-C."""
    files: dict[str, _File] = {}
    with suppress(KeyboardInterrupt):
        if not any(_matches(patterns)):
            emit(visible(f"Waiting for {', '.join(patterns)}"), sys.stderr)
        while True:
            if _refresh(files, patterns):
                _draw(list(files.values()), Sheet.suiting(sys.stdout, width), options)
                if all(p.ended != "running" for f in files.values() for p in f.latest.processes):
                    return
            time.sleep(POLL_S)


def _matches(patterns: Sequence[str]) -> Iterator[str]:
    """A quoted pattern also finds the ranks that have yet to save."""
    for pattern in patterns:
        yield from matching(pattern)


def _refresh(files: dict[str, _File], patterns: Sequence[str]) -> bool:
    changed = False
    for path in _matches(patterns):
        with suppress(FileNotFoundError):
            status, known = os.stat(path), files.get(path)
            version = status.st_ino, status.st_mtime_ns
            if known is None or known.version != version:
                files[path] = _File(version, load_totals(path), known.latest if known else None)
                changed = True
    return changed


def _draw(files: list[_File], sheet: Sheet, options: dict[str, Any]) -> None:
    text = table.table(merge(file.latest for file in files), sheet, **options)
    recent = rates([(file.previous, file.latest) for file in files])
    lines = [*table.lines(recent, sheet), ""] if recent.columns else []
    emit((_CLEAR if takes_escapes(sys.stdout) else "\n") + "\n".join([*lines, text]), sys.stdout)


def rates(pairs: list[tuple[Snapshot | None, Snapshot]]) -> Table:
    """Between each file's last two versions: calls summed over the files, shares averaged."""
    sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
    longest_ns = 0
    for before, now in pairs:
        same = before is not None and [p.id for p in before.processes] == [
            p.id for p in now.processes
        ]
        earlier = dict(_figures(before)) if before and same else {}
        if (
            span_ns := (now.elapsed_ns or 0) - (before.elapsed_ns or 0 if before and same else 0)
        ) > 0:
            longest_ns = max(longest_ns, span_ns)
            for label, figures in _figures(now):
                for name, value in (figures - earlier.get(label, Counter())).items():
                    sums[label][name] += value / span_ns  # type: ignore[assignment]

    def busy(rate: float) -> Cell | None:
        return Cell(share(rate, len(pairs))) if rate else None

    busiest = sorted(sums.items(), key=lambda item: -max(item[1]["wall"], item[1]["device"]))
    rows = (
        TableRow(
            visible(label),
            cells(
                calls_a_second=Cell(f"{each['calls'] * 1e9:,.1f}") if each["calls"] else None,
                wall=busy(each["wall"]),
                device=busy(each["device"]),
            ),
        )
        for label, each in busiest[:MOST_RATES]
    )
    return Table.of(
        f"in the last {duration(longest_ns)}", ("calls a second", "wall", "device"), rows
    )


def _figures(snapshot: Snapshot) -> Iterator[tuple[str, Counter[str]]]:
    for account in snapshot.accounts:
        label = paths.label(account.path)
        yield (
            label,
            Counter(calls=account.calls, wall=account.self_ns or 0, device=account.device_ns),
        )
        for op in account.operations:
            yield f"{op.name} in {label}", Counter(calls=op.coverage.timed, device=op.device_ns)
