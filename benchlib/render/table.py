"""The table: the account tree with its figures, and the notes under it."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

from benchlib.analysis.findings import findings
from benchlib.model import paths
from benchlib.model.account import Account, Operation
from benchlib.model.coverage import Coverage
from benchlib.model.distribution import Distribution
from benchlib.model.snapshot import Snapshot
from benchlib.render import notes
from benchlib.render.imbalance import imbalance
from benchlib.render.sheet import Line, Sheet
from benchlib.render.text import emit, visible
from benchlib.render.tree import Hidden, Node, arrange
from benchlib.render.units import UNKNOWN, count, duration, scaled, share

MAX_FINDINGS = 5
MIN_WARMUP_NS = 1_000_000
"""Less than this is a driver's usual latency, not compiling."""

_COLUMNS = ("calls", "wall", "self", "cpu", "waiting", "device")
_STATISTICS = ("min", "median", "mean", "p95", "max", "stddev")


def show(snapshot: Snapshot, file: TextIO, **options: Any) -> None:
    """Write the table as suits the stream: its width, its encoding, and colour on a terminal."""
    terminal = hasattr(file, "isatty") and file.isatty()
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    suitable: dict[str, Any] = {
        "width": _terminal_width(file) if terminal else 80,
        "color": terminal and not plain,
    }
    given = {name: value for name, value in options.items() if value is not None}
    text = table(snapshot, encoding=getattr(file, "encoding", None), **suitable | given)
    with suppress(BrokenPipeError):  # That nobody reads is no reason to end the program.
        emit(text, file)


def _terminal_width(file: TextIO) -> int:
    try:
        return os.get_terminal_size(file.fileno()).columns or 80
    except (OSError, ValueError, AttributeError):
        return shutil.get_terminal_size().columns


def table(
    snapshot: Snapshot,
    *,
    sort: str = "time",
    depth: int | None = None,
    threshold: float = 0,
    stats: bool = False,
    sources: bool = False,
    width: int = 80,
    color: bool = False,
    encoding: str | None = None,
) -> str:
    nodes, hidden = arrange(snapshot, sort, depth, threshold)
    if not snapshot.accounts:
        return "Nothing was recorded: benchlib was off."
    sheet = Sheet(max(width, 40), color, encoding)
    root = snapshot[paths.ROOT]
    text = sheet.lay_out(_COLUMNS, [line for node in nodes for line in _times(node, root)])
    if hidden.accounts or hidden.operations:
        text += sheet.paragraph(_hidden(hidden, depth, threshold))
    if stats:
        text += ["", *sheet.lay_out(_STATISTICS, [li for n in nodes for li in _statistics(n)])]
    if sources:
        text += ["", *sheet.lay_out(["source"], [li for n in nodes for li in _sources(n)])]
    if len(snapshot.processes) > 1:
        text += imbalance(snapshot, sheet.cells, encoding)

    text.append("")
    for sentence in (
        *_packed(notes.headline(snapshot), sheet.cells),
        *notes.caveats(snapshot),
        *notes.waits(snapshot),
        *map(notes.finding_sentence, findings(snapshot)[:MAX_FINDINGS]),
    ):
        text += sheet.paragraph(sentence)
    return "\n".join(text)


def _account_line(node: Node, cells: dict[str, str]) -> Line:
    return Line(node.account.name or paths.ROOT_LABEL, cells, node.branch, node.trunk)


def _minor_line(node: Node, name: str, cells: dict[str, str], *remarks: str) -> Line:
    return Line(name, cells, node.trunk, node.trunk, remarks, minor=True)


def _times(node: Node, root: Account) -> Iterator[Line]:
    account = node.account
    entered = bool(account.calls or account.self_ns)
    cells = {
        "calls": f"{account.calls:,}" if account.calls else "",
        "waiting": duration(account.wait_ns) if account.wait_ns else "",
        "cpu": duration(account.cpu_ns) if entered and account.cpu_ns is not None else "",
        "device": _device(account.device_total_ns, node.coverage, root),
    }
    if account.total_ns is not None:
        cells["wall"] = _with_share(account.total_ns, root.total_ns)
    if account.self_ns is not None and entered:
        cells["self"] = duration(account.self_ns)
    yield _account_line(node, cells)

    for op in node.operations:
        cells = {"calls": f"{op.count:,}", "device": _device(op.device_ns, op.coverage, root)}
        yield _minor_line(node, op.name, cells, *_remarks(op))
    if account.builds:
        cells = {"calls": f"{account.builds:,}", "self": duration(account.build_ns)}
        yield _minor_line(node, "(building)", cells)
    if account.errors:
        yield _minor_line(node, "(errors)", {"calls": f"{account.errors:,}"})
    if account.allocated_bytes:
        yield _minor_line(node, "(allocated)", {}, scaled(account.allocated_bytes, "B"))
    if account.flops or account.nbytes:
        yield _minor_line(node, "(work)", {}, *_rates(account, node.coverage))


def _with_share(ns: int, whole: int | None) -> str:
    return f"{duration(ns)} {share(ns, whole) if whole else '':>4}"


def _device(ns: int, coverage: Coverage, root: Account) -> str:
    if not coverage.timed:
        return f"{UNKNOWN}     " if coverage.missing else ""
    return ("≥" if coverage.missing else "") + _with_share(ns, root.device_total_ns)


def _remarks(op: Operation) -> Iterator[str]:
    if op.nbytes:
        rate = op.bytes_per_second
        yield scaled(op.nbytes, "B") + (f" at {scaled(rate, 'B/s')}" if rate else "")
    elif op.kind == "kernel" and op.delay_ns is not None and op.coverage.timed:
        yield f"mean queue delay {duration(op.delay_ns / op.coverage.timed)}"
    if op.warmup_ns >= MIN_WARMUP_NS:
        yield f"compiled at first launch for {duration(op.warmup_ns)}"


def _rates(account: Account, coverage: Coverage) -> Iterator[str]:
    """Declared work over device time if the account enqueued commands, else over wall time."""
    on_device = coverage.total > coverage.sync
    ns = (0 if coverage.missing else account.device_total_ns) if on_device else account.total_ns
    for amount, unit in ((account.flops, "FLOP"), (account.nbytes, "B")):
        if amount:
            yield scaled(amount * 1e9 / ns, f"{unit}/s") if ns else scaled(amount, unit)


def _statistics(node: Node) -> Iterator[Line]:
    def cells(d: Distribution) -> dict[str, str]:
        figures = (d.min_ns, d.median_ns, d.mean_ns, d.p95_ns, d.max_ns, d.stddev_ns)
        pairs = zip(_STATISTICS, figures, strict=True)
        return {name: duration(ns) for name, ns in pairs if ns is not None}

    yield _account_line(node, cells(node.account.spans))
    for op in node.operations:
        yield _minor_line(node, op.name, cells(op.durations))


def _sources(node: Node) -> Iterator[Line]:
    source = node.account.source
    yield _account_line(node, {"source": visible(notes.place(source)) if source else ""})
    for op in node.operations:
        lines: Counter[str] = Counter()
        for source in sorted(op.sources):
            lines[visible(notes.place(source))] += op.sources[source]
        for line, number in lines.most_common():
            name = op.name if len(lines) == 1 else f"{op.name} ×{number:,}"
            yield _minor_line(node, name, {"source": line})


def _hidden(hidden: Hidden, depth: int | None, threshold: float) -> str:
    rows = [count(hidden.accounts, "account")] if hidden.accounts else []
    rows += [count(hidden.operations, "row") + " of commands"] if hidden.operations else []
    rules = [f"under {threshold:g}%"] if threshold else []
    rules += [f"below depth {depth}"] if depth else []
    times = [f"{duration(hidden.wall_ns)} of wall"] if hidden.wall_ns else []
    times += [f"{duration(hidden.device_ns)} of device"] if hidden.device_ns else []
    holding = f", with {' and '.join(times)} time" if times else ""
    return f"Hidden ({' or '.join(rules)}): {' and '.join(rows)}{holding}."


def _packed(parts: list[str], cells: int) -> list[str]:
    """The headline, broken between its parts."""
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1]) + len(part) + 3 <= cells:
            lines[-1] += f" · {part}"
        else:
            lines.append(part)
    return lines
