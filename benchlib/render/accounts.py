"""The tables of the account tree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import attrs

from benchlib.analysis import limits
from benchlib.model import paths
from benchlib.model.account import Account, Operation
from benchlib.model.coverage import Coverage
from benchlib.model.device import Peaks
from benchlib.model.distribution import Distribution
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import MIN_WARMUP_NS
from benchlib.model.units import UNKNOWN, count, duration, share
from benchlib.render.rows import Cell, Table, TableRow, amount, cells, device_time, number, time
from benchlib.render.text import place, visible
from benchlib.render.tree import Node

TIMES = ("calls", "wall", "self", "cpu", "waiting", "device")
AMOUNTS = ("bytes", "rate", "compute", "of limit", "bound by")
HOST_COPIES = "(COPY_HOST_PTR)"
UNEXPLAINED_NS, UNEXPLAINED_SHARE = 20_000_000, 0.05
ELSEWHERE_OF_BLOCK, ELSEWHERE_OF_RUN = 0.05, 0.01
"""Time in other accounts' blocks, inside those of one, has rows if it is both of these shares."""
MOST_ELSEWHERE = 3

_STATISTICS = ("min", "median", "mean", "p95", "max", "stddev")
_NO_RATE = Cell(UNKNOWN)
_IN_PLACE = "A rate of ?: the driver may have copied nothing, as with a USE_HOST_PTR buffer."
_OVER_LIMIT = (
    "Over 100% of the limit: the data came from a cache, add_work declared more than was done, "
    "or the device was busy when it was measured."
)
_SPANS = (
    "These are times from entry to exit. They include blocks of other accounts that were entered "
    "meanwhile, so a call can take longer than its account's wall time."
)


def account_rows(snapshot: Snapshot, nodes: list[Node]) -> list[TableRow]:
    root = snapshot[paths.ROOT]
    peaks = device.peaks if (device := limits.sole_device(snapshot)) else None
    shown = (n for n in nodes if n.account.path or n.account.self_ns or n.operations)
    in_place = limits.transfers_in_place(snapshot)
    rows = [row for node in shown for row in _rows(node, root, peaks, in_place)]
    if snapshot.coverage.no_profiling:  # That is the explanation, and a sentence gives it.
        return [row for row in rows if (row.kind, row.label) != ("remark", "(unexplained)")]
    return rows


def _rows(
    node: Node, root: Account, peaks: Peaks | None, in_place: set[tuple[str, str]]
) -> Iterator[TableRow]:
    account = node.account
    entered = account.calls or account.self_ns
    own = cells(
        calls=number(account.calls),
        wall=_wall(account.total_ns, root.total_ns),
        self=time(account.self_ns if entered else None),
        cpu=time(account.cpu_ns if entered else None),
        waiting=time(account.wait_ns or None),
        device=device_time(account.device_total_ns, node.coverage, root.device_total_ns),
    )
    yield _branch(node, own)
    for operation in node.operations:
        copies = (account.path, operation.name) not in in_place
        yield _command(node, operation, _operation_cells(operation, root, peaks, copies))
    for label, figures in _remarks(node, root, peaks):
        yield TableRow(label, figures, node.depth + 1, "remark", account.path)


def _remarks(
    node: Node, root: Account, peaks: Peaks | None
) -> Iterator[tuple[str, dict[str, Cell]]]:
    """The labels and cells of the rows in brackets under an account."""
    account = node.account
    if account.builds or account.build_ns:
        yield "(building)", cells(calls=number(account.builds), self=time(account.build_ns or None))
    if account.mpi_ns:
        yield "(MPI)", cells(self=time(account.mpi_ns))
    if account.host_copies:
        yield HOST_COPIES, _host_copies(account)
    if ns := unexplained_ns(account, root):
        yield "(unexplained)", cells(waiting=time(ns))
    if account.errors:
        yield "(errors)", cells(calls=number(account.errors))
    if account.allocated_bytes:
        yield "(allocated)", cells(bytes=amount(account.allocated_bytes, "B"))
    if account.flops or account.nbytes:
        yield "(work)", _work(account, node.coverage, peaks)
    if account.nested_ns:
        yield from _entry_to_exit(account, root).items()


def _entry_to_exit(account: Account, root: Account) -> dict[str, dict[str, Cell]]:
    """Rows for the other accounts' blocks inside this one's, which its wall time lacks."""
    elsewhere = Counter(
        {p: ns for p, ns in account.nested_ns.items() if account.path not in paths.lineage(p)}
    )
    lasted_ns, whole_ns = account.open_ns or 0, root.total_ns or 0
    if elsewhere.total() <= max(ELSEWHERE_OF_BLOCK * lasted_ns, ELSEWHERE_OF_RUN * whole_ns):
        return {}
    times = {"(entry to exit)": lasted_ns}
    for path, ns in elsewhere.most_common(MOST_ELSEWHERE):
        name = "tasks' blocks" if path == paths.TASKS else visible(paths.label(path))
        times[f"(of that, {name})"] = ns
        del elsewhere[path]
    if elsewhere:
        times[f"(of that, {count(len(elsewhere), 'other')})"] = elsewhere.total()
    return {label: cells(wall=_wall(ns, whole_ns)) for label, ns in times.items()}


def unexplained_ns(account: Account, root: Account) -> int:
    """An account's unexplained waiting, or 0 if it is no more than a busy machine causes."""
    ns = account.unexplained_ns
    return ns if ns >= UNEXPLAINED_NS and ns >= UNEXPLAINED_SHARE * (root.total_ns or 0) else 0


def _branch(node: Node, figures: dict[str, Cell]) -> TableRow:
    account = node.account
    label = visible(paths.label(account.name))
    return TableRow(label, figures, node.depth, "branch", account.path, account.source)


def _command(node: Node, operation: Operation, figures: dict[str, Cell]) -> TableRow:
    label = visible(operation.name)
    return TableRow(label, figures, node.depth + 1, "command", node.account.path, operation.source)


def _operation_cells(
    operation: Operation, root: Account, peaks: Peaks | None, copies: bool
) -> dict[str, Cell]:
    rate = operation.bytes_per_second if copies else None
    best = peaks and limits.best_rate(operation, peaks)
    return cells(
        calls=number(operation.count),
        device=device_time(operation.device_ns, operation.coverage, root.device_total_ns),
        bytes=amount(operation.nbytes, "B"),
        rate=amount(rate, "B/s") if copies else _NO_RATE,
        of_limit=_share(rate / best) if rate and best else None,
    )


def _work(account: Account, coverage: Coverage, peaks: Peaks | None) -> dict[str, Cell]:
    """Declared work over device time if the account enqueued commands, else over wall time."""
    on_device = coverage.commands
    ns = (0 if coverage.missing else account.device_total_ns) if on_device else account.total_ns
    use = limits.work_use(account, peaks) if peaks and not coverage.missing else None
    return cells(
        of_limit=_share(use.share) if use else None,
        bound_by=Cell(use.bound_by) if use else None,
        bytes=amount(account.nbytes, "B"),
        rate=amount(ns and account.nbytes * 1e9 / ns, "B/s"),
        compute=amount(account.flops * 1e9 / ns, "FLOP/s") if ns else amount(account.flops, "FLOP"),
    )


def _host_copies(account: Account) -> dict[str, Cell]:
    ns, nbytes = account.host_copy_ns, account.host_copy_bytes
    return cells(
        calls=number(account.host_copies),
        self=time(ns or None),
        bytes=amount(nbytes, "B"),
        rate=amount(ns and nbytes * 1e9 / ns, "B/s"),
    )


def _wall(ns: int | None, whole: int | None) -> Cell | None:
    return None if ns is None else Cell(duration(ns), ns, share(ns, whole) if whole else "")


def _share(part: float) -> Cell:
    return Cell(share(part, 1), part)


def amounts(rows: list[TableRow]) -> Table:
    """The table of bytes and work, which does not fit beside the times in 80 columns."""
    named = [
        attrs.evolve(row, label=visible(paths.within(row.label, row.account)), depth=0, notes=())
        for row in rows
        if row.kind != "branch" and not row.cells.keys().isdisjoint(AMOUNTS)
    ]
    return Table.of("data", AMOUNTS, named, about_rates(named))


def about_rates(rows: list[TableRow]) -> str | None:
    """The explanations that these rows need."""
    shares = [row.cells["of limit"].value or 0 for row in rows if "of limit" in row.cells]
    found = [_OVER_LIMIT] if max(shares, default=0) >= 1.005 else []
    found += [_IN_PLACE] if any(row.cells.get("rate") is _NO_RATE for row in rows) else []
    return " ".join(found) or None


def statistics(nodes: list[Node]) -> Iterator[Table]:
    def figures(d: Distribution) -> dict[str, Cell]:
        times = map(time, (d.min_ns, d.median_ns, d.mean_ns, d.p95_ns, d.max_ns, d.stddev_ns))
        return cells(**dict(zip(_STATISTICS, times, strict=True)))

    rows, delays = [], []
    for node in nodes:
        rows.append(_branch(node, figures(node.account.spans)))
        for operation in node.operations:
            rows.append(_command(node, operation, figures(operation.durations)))
            if operation.kind == "kernel":
                label = visible(paths.within(operation.name, node.account.path))
                delays.append(TableRow(label, launch_cells(operation), kind="command"))
    nested = any(node.account.spans.total_ns > (node.account.total_ns or 0) for node in nodes)
    yield Table.of("account", _STATISTICS, rows, _SPANS if nested else None)
    yield Table.of("kernel", ("mean queue delay", "compiling at launch"), delays)


def launch_cells(operation: Operation) -> dict[str, Cell]:
    timed, delay_ns, warmup_ns = operation.coverage.timed, operation.delay_ns, operation.warmup_ns
    return cells(
        mean_queue_delay=time(delay_ns / timed if timed and delay_ns is not None else None),
        compiling_at_launch=time(warmup_ns if warmup_ns >= MIN_WARMUP_NS else None),
    )


def sources(nodes: list[Node]) -> Table:
    rows = []
    for node in nodes:
        source = node.account.source
        rows.append(_branch(node, cells(source=Cell(place(source)) if source else None)))
        for operation in node.operations:
            lines: Counter[str] = Counter()
            for source in sorted(operation.sources):
                lines[place(source)] += operation.sources[source]
            for line, times in lines.most_common():
                label = visible(operation.name) + (f" ×{times:,}" if len(lines) > 1 else "")
                rows.append(TableRow(label, {"source": Cell(line)}, node.depth + 1, "command"))
    return Table.of("account", ["source"], rows)
