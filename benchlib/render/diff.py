"""A comparison of two runs as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import compress

from benchlib.model import paths
from benchlib.model.diff import Change, CodeRow, Diff, Row, undecided_times
from benchlib.model.units import UNKNOWN, count, duration, scaled
from benchlib.render.code import OUTSIDE
from benchlib.render.sheet import PLAIN, Sheet, SheetLine
from benchlib.render.text import place, visible

MOST_CODE_ROWS = 8
MOST_DOUBTS = MOST_GAINS = 3
DOUBT_PERCENT = 25
"""Without a limit to judge by, a smaller growth within the noise only gets its mark."""
ENOUGH_RUNS = 5
LEAST_GAIN_PERCENT = 10
MOST_PERCENT = 1000
"""A growth from next to nothing says more as a time."""


def diff_table(diff: Diff, fail_over: float | None = None, sheet: Sheet = PLAIN) -> str:
    """The new run's times with their changes, then the warnings and the verdict."""
    rows = [["account", "wall", "change", "device", "change", "launches", "bytes"]]
    rows += map(_row, diff.rows)
    if diff.builds.old or diff.builds.new:
        rows.append(["(building)", _time(diff.build_ns), size_of(diff.build_ns), "", "", "", ""])
    has_wall = any(row.wall_ns.old or row.wall_ns.new for row in diff.rows)
    has_device = any(row.name is not None for row in diff.rows)
    rows = [list(compress(row, [True, *[has_wall] * 2, *[has_device] * 4])) for row in rows]
    said = *remarks(diff), *verdict(diff, fail_over)
    notes = [line for note in said for line in sheet.sentence(visible(note))]
    code = [*_code("function", diff.calls, sheet), *_code("line", diff.lines, sheet)]
    return "\n".join([*sheet.table(rows), "", *code, *notes])


def _row(row: Row) -> list[str]:
    if row.name is None:
        name, wall = row.account or "(total)", [_time(row.wall_ns), row_change(row, row.wall_ns)]
    else:
        name, wall = f"  {row.name}", ["", ""]
    return [
        visible(name),
        *wall,
        _time(row.device_ns),
        row_change(row, row.device_ns),
        *counts(row),
    ]


def counts(row: Row) -> tuple[str, str]:
    """The changes in its launches and its bytes."""
    return _count(row.launches, "{:,}".format), _count(row.nbytes, lambda n: scaled(n, "B"))


def _code(title: str, rows: Sequence[CodeRow], sheet: Sheet) -> list[str]:
    shown = rows[:MOST_CODE_ROWS]
    if not shown:
        return []
    columns = {heading: [row.times[heading] for row in shown] for heading in shown[0].times}
    # Only the times that changed much, since all four do not fit beside a name.
    floor = max(abs(c.delta or 0) for changes in columns.values() for c in changes) / 50
    columns = {h: cs for h, cs in columns.items() if any(abs(c.delta or 0) > floor for c in cs)}
    lines = [SheetLine(title, [cell for heading in columns for cell in (heading, "change")])]
    for row, *changes in zip(shown, *columns.values(), strict=True):
        cells = [cell for change in changes for cell in (_time(change), code_change(row, change))]
        lines.append(SheetLine(code_name(row), cells, below=row.text and visible(row.text)))
    if more := len(rows) - len(shown):
        lines.append(SheetLine(f"and {more:,} more", [""] * len(lines[0].cells)))
    return [*sheet.lay_out(lines), ""]


def code_name(row: CodeRow) -> str:
    if row.text is not None and row.source:
        return place(row.source)
    path = row.path[1:] if row.path[1:] and row.path[0] == "<module>" else row.path
    return visible(" → ".join(path)) or OUTSIDE


def code_change(row: CodeRow, change: Change) -> str:
    """A function that was never sampled may have run all the same."""
    if not (change.old or change.new):
        return ""
    mark = "~" if change.noise else ""
    return size_of(change) if row.status == "kept" else mark + row.status


def _time(change: Change) -> str:
    return "" if change.new == 0 else duration(change.new)


def row_change(row: Row, change: Change) -> str:
    if change.old == change.new == 0:
        return row.status if row.status != "kept" and row.name is not None else ""
    return size_of(change) if row.status == "kept" else row.status


def size_of(change: Change) -> str:
    if change.delta is None:
        return UNKNOWN
    if not change.delta:
        return "same"
    size = ("+" if change.delta > 0 else "-") + _amount(change.delta, change.percent)
    return f"~{size}" if change.noise else size


def _amount(ns: int, percent: float | None) -> str:
    return duration(ns) if percent is None or percent >= MOST_PERCENT else f"{abs(percent):.0f}%"


def _count(change: Change, spell: Callable[[int], str]) -> str:
    if change.delta is None:
        return UNKNOWN
    if not change.delta:
        return "same" if change.new else ""
    return ("+" if change.delta > 0 else "-") + spell(abs(change.delta))


def remarks(diff: Diff) -> Iterator[str]:
    """How to read the figures."""
    if diff.per_run:
        old, new = diff.runs
        of = "" if old == new else f": of {count(old, 'run')} before, and of {new:,} now"
        yield f"Figures are the means of one run{of}."
    elif diff.runs[0] > 1:
        yield f"Figures are the sums of {count(diff.runs[0], 'run')} a side."
    changes = [change for row in diff.rows for change in (row.wall_ns, row.device_ns)]
    changes += [change for row in diff.calls + diff.lines for change in row.times.values()]
    if any(change.noise for change in (*changes, diff.build_ns)):
        yield "~ marks a change that is within the noise, or due to first compilations."
    if any(row.host_ns.delta for row in diff.calls + diff.lines):
        yield "The host times of functions and lines are sampled."
    for warning in diff.warnings:
        yield f"Warning: {warning}"
    if diff.builds.delta:
        before = f"{count(diff.builds.old or 0, 'build')} in {duration(diff.build_ns.old)} before"
        now = f"{diff.builds.new:,} in {duration(diff.build_ns.new)}" if diff.builds.new else "none"
        yield f"Building: {before}, {now} now."


def _gains(diff: Diff) -> Iterator[str]:
    """That of the whole run, and the largest real ones of its parts."""
    whole = diff[paths.ROOT].wall_ns
    # One run's wall time proves little alone, but functions and builds were judged one by one.
    by_code = sum(row.host_ns.real + row.wait_ns.real for row in diff.calls) + diff.build_ns.real
    if whole.delta and (whole.percent or 0) <= -LEAST_GAIN_PERCENT:
        doubt = "" if min(whole.real, by_code) < whole.delta / 2 else ", which may be noise"
        times = f"{duration(whole.old)} → {duration(whole.new)}"
        gain = _amount(whole.delta, whole.percent)
        yield f"The whole run takes {gain} less time{doubt}: {times}."

    def faster(row: Row) -> dict[str, Change]:
        times = {"wall": row.wall_ns, "device": row.device_ns} if row.account or row.name else {}
        least_ns = (whole.old or 0) / 100
        return {time: c for time, c in times.items() if c.new and -c.real > least_ns}

    for what, change in sorted(_innermost(diff, faster), key=lambda g: g[1].real)[:MOST_GAINS]:
        yield f"Faster by {_amount(change.real, change.real_percent)} without noise: {what}"


def verdict(diff: Diff, fail_over: float | None) -> Iterator[str]:
    limit = fail_over or 0
    gains, slowdowns = list(_gains(diff)), _innermost(diff, lambda row: row.slower(limit))
    yield from gains
    for what, change in slowdowns:
        yield f"Slower by {_amount(change.real, change.real_percent)} without noise: {what}"
    if not slowdowns and (fail_over is not None or not gains):
        yield f"No real slowdown over {fail_over:g}%." if fail_over else "No real slowdown."

    limit = DOUBT_PERCENT if fail_over is None else fail_over
    doubts = _innermost(diff, lambda row: undecided_times(row, limit))
    doubts.sort(key=lambda doubt: -(doubt[1].delta or 0))
    for what, _ in doubts[:MOST_DOUBTS]:
        yield f"Cannot tell from noise: {what}"
    if more := len(doubts[MOST_DOUBTS:]):
        yield f"Cannot tell from noise: {count(more, 'smaller change')}."
    repeat = f"run each side {ENOUGH_RUNS} times in turns, and compare the merged files"
    few = min(diff.runs) < ENOUGH_RUNS
    if doubts:
        yield f"To decide, {repeat if few else 'merge more runs, or use a quieter machine'}."
    elif slowdowns and few and fail_over is not None:
        yield f"A busier machine can look the same. To rule that out, {repeat}."


def _innermost(diff: Diff, times: Callable[[Row], dict[str, Change]]) -> list[tuple[str, Change]]:
    """Without the accounts that only repeat a change below them."""
    found, explained = [], set()
    for row in reversed(diff.rows):
        for time, change in times(row).items():
            if row.name is None and (row.account, time) in explained:
                continue
            explained |= {(path, time) for path in (*paths.lineage(row.account), paths.ROOT)}
            subject = row.account or "the whole run"
            if row.name is not None:
                subject = paths.within(row.name, row.account)
            found.append(
                (f"{subject}, {time} {duration(change.old)} → {duration(change.new)}", change)
            )
    return found[::-1]
