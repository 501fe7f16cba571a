"""Which tables a report has."""

from __future__ import annotations

from benchlib.model import paths
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.render import accounts, code, details
from benchlib.render.imbalance import imbalance
from benchlib.render.mpi import mpi_lines
from benchlib.render.rows import Table
from benchlib.render.tree import arrange

VIEWS = ("tree", "calls", "lines")
LARGE_SHARE = 0.2
"""From this share of the run on, `(unbilled)` is broken down by function."""
SMALLEST_PERCENT = 1
"""Of the functions and lines that the tree view shows."""
DEAREST_LINES = 5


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
) -> list[Table]:
    check_view(view)
    nodes, hidden = arrange(snapshot, sort, depth, threshold)
    if view == "calls":
        return _filled([code.calls(snapshot, sort=sort, depth=depth, threshold=threshold)])
    if view == "lines":
        return _filled([code.lines(snapshot, sort=sort, threshold=threshold)])

    rows = shown = accounts.account_rows(snapshot, nodes)
    of_code, named = [], len(snapshot) > 1
    if code.is_sampled(snapshot):
        least = threshold or SMALLEST_PERCENT
        if not named or (snapshot[paths.ROOT].self_ns or 0) >= LARGE_SHARE * (
            snapshot.billed_ns or 0
        ):
            account = paths.ROOT if named else None
            of_code.append(
                code.calls(snapshot, account=account, sort=sort, depth=depth, threshold=least)
            )
            shown = [row for row in rows if row.account or row.kind != "command"]
        of_code.append(code.lines(snapshot, threshold=least, most=DEAREST_LINES))

    found = [
        Table.of("account", accounts.TIMES, shown, hidden.sentence(depth, threshold)),
        *of_code,
        mpi_lines(snapshot),
    ]
    found += [accounts.amounts(rows), details.variants(snapshot), details.trends(snapshot)]
    if stats:
        found += accounts.statistics(nodes)
    if sources:
        found.append(accounts.sources(nodes))
    return _filled([*found, details.processes(snapshot), *imbalance(snapshot)])


def _filled(found: list[Table]) -> list[Table]:
    return [table for table in found if table.columns]
