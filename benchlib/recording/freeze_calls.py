"""Joins sampled host time to the exact figures of each call site, as calls and lines."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import attrs

from benchlib.accounts.calls import CallSite
from benchlib.accounts.totals import AccountTotals
from benchlib.model.account import Account
from benchlib.model.calls import Call, Enqueued, Inside, Line, cost_ns, pool_enqueued, pool_lines
from benchlib.model.source import Source
from benchlib.recording import sampler, samples
from benchlib.recording.recording import Recording
from benchlib.runtime import texts

LINES_WITH_TEXT, LINES_WITH_MOMENTS = 200, 50
MAX_TEXT = 200

_PARTS = {
    samples.ASLEEP: "asleep_ns",
    samples.AWAITING_TURN: "asleep_ns",
    samples.COLLECTING: "gc_ns",
    samples.IMPORTING: "import_ns",
}


class Cost(NamedTuple):
    """Some of what a call site cost while one account was current."""

    account: str
    site: CallSite
    figures: dict[str, int]
    """By their fields of `Figures`."""
    enqueued: Enqueued | None = None


class FrozenSamples:
    """A copy of a recording's samples, to be made under the fold lock."""

    def __init__(self, recording: Recording) -> None:
        self._wanted, self._date = recording.options.sample, recording.date
        self._has_tasks = recording.tree.has_tasks
        if self._wanted:
            sampler.collect()
        taken = recording.samples or samples.Samples()
        self._ns = taken.ns.copy()
        self._moments = {source: tuple(each.kept) for source, each in taken.moments.copy().items()}

    def calls_and_lines(
        self, exact: Iterable[Cost], accounts: Iterable[Account]
    ) -> tuple[tuple[Call, ...], tuple[Line, ...]]:
        costs = list(exact)
        inside: defaultdict[CallSite, list[Inside]] = defaultdict(list)
        for spent, ns in self._shared_out(accounts):
            part = _PARTS.get(spent.doing)
            is_idle = part == "asleep_ns" and spent.account.owner is not spent.account
            names = ["idle_ns"] if is_idle else ["host_ns", part] if part else ["host_ns"]
            costs.append(Cost(spent.account.path, spent.site, dict.fromkeys(names, ns)))
            if any(spent.inside):
                inside[spent.site].append(Inside(ns, *spent.inside))

        by_call, by_site = defaultdict(list), defaultdict(list)
        for cost in costs:
            site = cost.site
            by_call[site.path, cost.account, site.file, site.first_line, site.files].append(cost)
            by_site[site].append(cost)
        calls = tuple(Call(*key, **self._figures(by_call[key])) for key in sorted(by_call))
        lines = []
        for site, own in by_site.items():
            file, line = (site.source.file, site.source.line) if site.source else (site.file, 0)
            function = site.path[-1] if site.path else ""
            lines.append(Line(file, line, function, inside=(*inside[site],), **self._figures(own)))
        return calls, tuple(self._with_details(pool_lines(lines)))

    def _figures(self, costs: list[Cost]) -> dict[str, Any]:
        """Their sums, as the arguments of a `Figures`."""
        sums: dict[str, Any] = {"host_ns": 0} if self._wanted else {}
        for cost in costs:
            for name, amount in cost.figures.items():
                sums[name] = sums.get(name, 0) + amount
        sums["operations"] = pool_enqueued([cost.enqueued for cost in costs if cost.enqueued])
        return sums

    def _shared_out(self, accounts: Iterable[Account]) -> Iterator[tuple[samples.Spent, int]]:
        """The samples of an account share out its host time, which is known exactly.

        A thread that is in no block has no such total, so its samples stand as they are. So do all
        where tasks had blocks, since those count the time for which they were suspended.
        """
        exact = {account.path: account.host_ns or 0 for account in accounts} if self._ns else {}
        sums: Counter[AccountTotals] = Counter()
        for spent, ns in self._ns.items():
            sums[spent.account] += ns
        for spent, ns in self._ns.items():
            account = spent.account
            is_billed = account.owner is account and not self._has_tasks
            yield spent, ns * exact.get(account.path, 0) // sums[account] if is_billed else ns

    def _with_details(self, lines: tuple[Line, ...]) -> Iterator[Line]:
        costliest = sorted(lines, key=lambda line: (cost_ns(line), line.idle_ns), reverse=True)
        ranks = {id(line): rank for rank, line in enumerate(costliest[:LINES_WITH_TEXT])}
        for line in lines:
            if (rank := ranks.get(id(line))) is not None:
                text = texts.line_at(line.file, line.line, self._date).strip()[:MAX_TEXT]
                moments = self._moments.get(Source(line.file, line.line), ())
                moments = moments if rank < LINES_WITH_MOMENTS else ()
                line = attrs.evolve(line, text=text or None, moments=moments)
            yield line
