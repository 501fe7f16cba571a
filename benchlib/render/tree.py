"""Which rows a table has, and in what order: the account tree, sorted and pruned."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import attrs

from benchlib.analysis.limits import with_work_below
from benchlib.model import paths
from benchlib.model.account import Account, Operation
from benchlib.model.coverage import Coverage
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count, duration

SORT_KEYS: dict[str, Callable[[Account], int]] = {
    "time": lambda account: max(account.total_ns or 0, account.device_total_ns),
    "wall": lambda account: account.total_ns or 0,
    "self": lambda account: account.self_ns or 0,
    "device": lambda account: account.device_total_ns,
    "calls": lambda account: account.calls,
    "name": lambda account: 0,
}


@attrs.frozen
class Node:
    account: Account
    depth: int
    coverage: Coverage
    """Of its subtree."""
    operations: list[Operation]


def arrange(
    snapshot: Snapshot, sort: str = "time", depth: int | None = None, threshold: float = 0
) -> list[Node]:
    """The accounts to show, depth first with the root last."""
    if sort not in SORT_KEYS:
        raise ValueError(f"sort is one of {', '.join(SORT_KEYS)}, not {sort!r}")
    if depth is not None and not (isinstance(depth, int) and depth >= 1):
        raise ValueError(f"depth is a number of levels, at least 1, not {depth!r}")
    if not (isinstance(threshold, int | float) and 0 <= threshold <= 100):
        raise ValueError(f"threshold is a percentage from 0 to 100, not {threshold!r}")

    root = snapshot[paths.ROOT]
    children: dict[str, list[Account]] = defaultdict(list)
    coverage: dict[str, Coverage] = {}
    for account in reversed(with_work_below(snapshot)[1:]):
        children[paths.parent(account.path)].append(account)
        under = [coverage[child.path] for child in children[account.path]]
        coverage[account.path] = (
            Coverage.sum([account.coverage, *under]) if under else account.coverage
        )

    def stands_out(wall_ns: int | None, device_ns: int, known: Coverage) -> bool:
        """Whether it passes the threshold. What was not timed may, for all that is known."""
        if not threshold or known.missing:
            return True
        shares = ((wall_ns or 0, root.total_ns), (device_ns, root.device_total_ns))
        return any(whole and 100 * part >= threshold * whole for part, whole in shares)

    def operations(account: Account) -> list[Operation]:
        shown = [op for op in _commands(account) if stands_out(0, op.device_ns, op.coverage)]
        if sort != "name":
            shown.sort(key=lambda op: -op.count if sort == "calls" else -op.device_ns)
        return shown

    def below(path: str) -> list[Account]:
        """The children to show, the first one last."""
        large = (
            c for c in children[path] if stands_out(c.total_ns, c.device_total_ns, coverage[c.path])
        )
        return sorted(large, key=SORT_KEYS[sort])

    nodes = []
    todo = [(account, 0) for account in below(paths.ROOT)]
    while todo:
        account, level = todo.pop()
        nodes.append(Node(account, level, coverage[account.path], operations(account)))
        if level + 1 != depth:
            todo += [(child, level + 1) for child in below(account.path)]

    own = attrs.evolve(root, total_ns=root.self_ns, device_total_ns=root.device_ns)
    return [*nodes, Node(own, 0, root.coverage, operations(root))]


def _commands(account: Account) -> list[Operation]:
    return [operation for operation in account.operations if operation.kind != "sync"]


def hidden(snapshot: Snapshot, nodes: list[Node]) -> str | None:
    """A sentence on what a depth or a threshold has left out of these nodes."""
    shown = {node.account.path for node in nodes}
    accounts = [account for account in snapshot.accounts if account.path not in shown]
    commands = sum(len(_commands(node.account)) - len(node.operations) for node in nodes)
    shown_ns = sum(operation.device_ns for node in nodes for operation in node.operations)
    times = {
        "wall": sum(account.self_ns or 0 for account in accounts),
        "device": snapshot[paths.ROOT].device_total_ns - shown_ns,
    }
    holding = "".join(f", {duration(ns)} of {time} time" for time, ns in times.items() if ns)
    rows = len(accounts) + commands
    return f"Hidden: {count(rows, 'row')}{holding}." if rows else None
