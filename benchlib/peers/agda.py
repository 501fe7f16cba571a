"""The `agda` view: dotted paths, self times and, in parentheses, the totals of subtrees."""

from __future__ import annotations

from collections import defaultdict

from benchlib.model import paths
from benchlib.model.account import Account
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import UNKNOWN
from benchlib.render.sheet import PLAIN, Sheet
from benchlib.render.text import visible


def view(snapshot: Snapshot, sheet: Sheet = PLAIN) -> list[str]:
    root = snapshot[paths.ROOT]
    children = defaultdict[str, list[Account]](list)
    for account in sorted(snapshot.accounts[1:], key=lambda account: -(account.total_ns or 0)):
        children[paths.parent(account.path)].append(account)

    rows = [("Total", _ms(root.total_ns), ""), ("Miscellaneous", _ms(root.self_ns), "")]
    stack = children[paths.ROOT][::-1]
    while stack:
        account = stack.pop()
        own, total = _ms(account.self_ns), _ms(account.total_ns)
        dotted = visible(account.path.replace("/", "."))
        rows.append((dotted, own, "" if total == own else f"({total})"))
        stack += children[account.path][::-1]
    return sheet.table(rows)


def _ms(ns: int | None) -> str:
    return UNKNOWN if ns is None else f"{ns // 1_000_000:,}ms"
