"""Joins sampled host time to the exact figures of each call site, as calls and lines."""

from __future__ import annotations

import linecache
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import attrs

from benchlib.accounts.calls import CallSite
from benchlib.accounts.totals import AccountTotals
from benchlib.model.account import Account
from benchlib.model.calls import Call, Figures, Line, cost_ns, pool_calls, pool_lines

LINES_WITH_TEXT = 200
MAX_TEXT = 200

Costs = Iterable[tuple[str, CallSite, Figures]]


def sampled(
    samples: Mapping[tuple[AccountTotals, CallSite], int], accounts: Iterable[Account]
) -> Costs:
    """The samples of an account share out its host time, which is known exactly.

    A thread that is in no block has no such total, so its samples stand as they are.
    """
    exact = {account.path: account.host_ns or 0 for account in accounts}
    sums: Counter[AccountTotals] = Counter()
    for (account, _), ns in samples.items():
        sums[account] += ns
    for (account, site), ns in samples.items():
        if account.owner is account:
            ns = ns * exact.get(account.path, 0) // sums[account]
        yield account.path, site, Figures(host_ns=ns)


def calls_and_lines(costs: Costs, was_sampled: bool) -> tuple[tuple[Call, ...], tuple[Line, ...]]:
    calls, lines = [], []
    for account, site, figures in costs:
        values = attrs.asdict(figures, recurse=False)
        values["host_ns"] = figures.host_ns or 0 if was_sampled else None
        calls.append(Call(site.path, account, site.file, site.first_line, site.files, **values))
        file, line = (site.source.file, site.source.line) if site.source else (site.file, 0)
        lines.append(Line(file, line, site.path[-1] if site.path else "", **values))
    return pool_calls(calls), tuple(_with_text(pool_lines(lines)))


def _with_text(lines: tuple[Line, ...]) -> Iterator[Line]:
    dearest = set(map(id, sorted(lines, key=cost_ns, reverse=True)[:LINES_WITH_TEXT]))
    for line in lines:
        text = linecache.getline(line.file, line.line).strip() if id(line) in dearest else ""
        yield attrs.evolve(line, text=text[:MAX_TEXT]) if text else line
