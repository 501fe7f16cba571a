"""The `agda` view: dotted paths, self times and, in parentheses, the totals of subtrees."""

from __future__ import annotations

from benchlib.model import paths
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import UNKNOWN
from benchlib.render.sheet import PLAIN, Sheet
from benchlib.render.text import visible
from benchlib.render.tree import arrange


def view(snapshot: Snapshot, sheet: Sheet = PLAIN) -> list[str]:
    root = snapshot[paths.ROOT]
    rows = [("Total", _ms(root.total_ns), ""), ("Miscellaneous", _ms(root.self_ns), "")]
    for node in arrange(snapshot, sort="wall")[:-1]:
        own, total = _ms(node.account.self_ns), _ms(node.account.total_ns)
        dotted = visible(node.account.path.replace("/", "."))
        rows.append((dotted, own, "" if total == own else f"({total})"))
    return sheet.table(rows)


def _ms(ns: int | None) -> str:
    return UNKNOWN if ns is None else f"{ns // 1_000_000:,}ms"
