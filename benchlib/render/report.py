"""Which tables a report has."""

from __future__ import annotations

from benchlib.model import paths
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.render import accounts, brief, code, details
from benchlib.render.options import VIEWS
from benchlib.render.processes import imbalance, mpi_lines, processes
from benchlib.render.rows import Table
from benchlib.render.tree import arrange, hidden

LARGE_SHARE = 0.2
"""From this share of the run on, `(unbilled)` is broken down by function."""
MOST_ROWS = 5
"""Of the commands, functions, lines and variants that the tree view shows."""


def check_view(view: str) -> None:
    if view not in VIEWS:
        raise BenchlibError(f"view is one of {', '.join(VIEWS)}, not {view!r}")


def tables(
    snapshot: Snapshot,
    *,
    view: str = "tree",
    sort: str = "time",
    depth: int | None = None,
    threshold: float = 0,
    stats: bool = False,
    sources: bool = False,
    most: int = MOST_ROWS,
) -> list[Table]:
    check_view(view)
    nodes = arrange(snapshot, sort, depth, threshold)
    if view == "calls":
        return _filled([code.calls(snapshot, sort=sort, depth=depth, threshold=threshold)])
    if view == "lines":
        return _filled([code.lines(snapshot, sort=sort, threshold=threshold)])

    rows = details.with_sizes(snapshot, accounts.account_rows(snapshot, nodes))
    footer, found = hidden(snapshot, nodes), []
    named, sampled = len(snapshot) > 1, code.is_sampled(snapshot)
    lines = brief.lines(snapshot, threshold, most)
    unbilled_ns = snapshot[paths.ROOT].self_ns or 0
    if not named or (sampled and unbilled_ns >= LARGE_SHARE * (snapshot.billed_ns or 0)):
        # An imported run has no calls, and so no other view that lists its commands.
        room = most if snapshot.calls and not (depth or threshold) else None
        loose = [row for row in rows if row.kind == "command" and not row.account]
        rows = [row for row in rows if row.kind != "command" or row.account]
        found.append(brief.commands(snapshot, loose, room, None if named else footer))
        if sampled and (named or not room or not brief.explain_the_run(lines, snapshot)):
            found.append(brief.functions(snapshot, sort, depth, threshold, room))
    if named:
        found.insert(0, Table.of("account", accounts.TIMES, rows, footer))
    else:
        rows = [row for row in rows if row.label != accounts.HOST_COPIES]  # Its line has its time.
    if sampled or not named:
        found.append(lines)
    found += [mpi_lines(snapshot), accounts.amounts(rows)]
    found += [details.variants(snapshot, most), details.trends(snapshot, most)]
    if stats:
        found += accounts.statistics(nodes)
    if sources:
        found.append(accounts.sources(nodes))
    return _filled([*found, processes(snapshot), *imbalance(snapshot)])


def _filled(found: list[Table]) -> list[Table]:
    return [table for table in found if table.columns]
