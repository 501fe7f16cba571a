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


@attrs.define
class Hidden:
    accounts: int = 0
    operations: int = 0
    wall_ns: int = 0
    device_ns: int = 0

    def sentence(self, depth: int | None, threshold: float) -> str | None:
        rows = [count(self.accounts, "account")] if self.accounts > 0 else []
        rows += [count(self.operations, "row") + " of commands"] if self.operations else []
        rules = [f"under {threshold:g}%"] if threshold else []
        rules += [f"below depth {depth}"] if depth else []
        times = [f"{duration(self.wall_ns)} of wall"] if self.wall_ns else []
        times += [f"{duration(self.device_ns)} of device"] if self.device_ns else []
        holding = f", with {' and '.join(times)} time" if times else ""
        return f"Hidden ({' or '.join(rules)}): {' and '.join(rows)}{holding}." if rows else None


def arrange(
    snapshot: Snapshot, sort: str, depth: int | None, threshold: float
) -> tuple[list[Node], Hidden]:
    """The accounts to show, depth first with the root last, and what is hidden."""
    if sort not in SORT_KEYS:
        raise ValueError(f"sort is one of {', '.join(SORT_KEYS)}, not {sort!r}")
    if depth is not None and not (isinstance(depth, int) and depth >= 1):
        raise ValueError(f"depth is a number of levels, at least 1, not {depth!r}")
    if not (isinstance(threshold, int | float) and 0 <= threshold <= 100):
        raise ValueError(f"threshold is a percentage from 0 to 100, not {threshold!r}")

    root, hidden = snapshot[paths.ROOT], Hidden()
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
        shown = []
        for op in account.operations:
            if op.kind != "sync" and stands_out(0, op.device_ns, op.coverage):
                shown.append(op)
            elif op.kind != "sync":
                hidden.operations += 1
                hidden.device_ns += op.device_ns
        if sort != "name":
            shown.sort(key=lambda op: -op.count if sort == "calls" else -op.device_ns)
        return shown

    def below(path: str, level: int) -> list[Account]:
        """The children to show, the first one last."""
        shown = []
        for child in children[path]:
            if (depth is None or level < depth) and stands_out(
                child.total_ns, child.device_total_ns, coverage[child.path]
            ):
                shown.append(child)
            else:
                hidden.wall_ns += child.total_ns or 0
                hidden.device_ns += child.device_total_ns
        return sorted(shown, key=SORT_KEYS[sort])

    nodes = []
    todo = [(account, 0) for account in below(paths.ROOT, 0)]
    while todo:
        account, level = todo.pop()
        nodes.append(Node(account, level, coverage[account.path], operations(account)))
        todo += [(child, level + 1) for child in below(account.path, level + 1)]

    own = attrs.evolve(root, total_ns=root.self_ns, device_total_ns=root.device_ns)
    nodes.append(Node(own, 0, root.coverage, operations(root)))
    hidden.accounts = len(snapshot) - len(nodes)
    return nodes, hidden
