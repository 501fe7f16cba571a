"""Joins sampled host time to the exact figures of each call site, as calls and lines."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import attrs

from benchlib.accounts.calls import CallSite
from benchlib.accounts.totals import AccountTotals
from benchlib.model.account import Account
from benchlib.model.calls import Call, Figures, Inside, Line, cost_ns, pool_calls, pool_lines
from benchlib.model.source import Source
from benchlib.recording import sampler, samples
from benchlib.recording.recording import Recording
from benchlib.runtime import texts

LINES_WITH_TEXT, LINES_WITH_MOMENTS = 200, 50
MAX_TEXT = 200

Costs = Iterable[tuple[str, CallSite, Figures]]

_PARTS = {
    samples.ASLEEP: "asleep_ns",
    samples.AWAITING_TURN: "asleep_ns",
    samples.COLLECTING: "gc_ns",
    samples.IMPORTING: "import_ns",
}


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
        self, exact: Costs, accounts: Iterable[Account]
    ) -> tuple[tuple[Call, ...], tuple[Line, ...]]:
        sums: defaultdict[tuple[str, CallSite], Counter[str]] = defaultdict(Counter)
        inside: defaultdict[CallSite, list[Inside]] = defaultdict(list)
        for spent, ns in self._shared_out(accounts):
            figures, part = sums[spent.account.path, spent.site], _PARTS.get(spent.doing)
            if part == "asleep_ns" and spent.account.owner is not spent.account:
                figures["idle_ns"] += ns
                continue
            figures.update({"host_ns": ns, part: ns} if part else {"host_ns": ns})
            if any(spent.inside):
                inside[spent.site].append(Inside(ns, *spent.inside))

        calls, lines = [], []
        costs = [
            (path, site, attrs.asdict(figures, recurse=False)) for path, site, figures in exact
        ]
        for account, site, values in [*costs, *((*key, dict(v)) for key, v in sums.items())]:
            values["host_ns"] = values.get("host_ns") or 0 if self._wanted else None
            calls.append(Call(site.path, account, site.file, site.first_line, site.files, **values))
            file, line = (site.source.file, site.source.line) if site.source else (site.file, 0)
            function, parts = site.path[-1] if site.path else "", tuple(inside.pop(site, ()))
            lines.append(Line(file, line, function, inside=parts, **values))
        return pool_calls(calls), tuple(self._with_details(pool_lines(lines)))

    def _shared_out(self, accounts: Iterable[Account]) -> Iterator[tuple[samples.Spent, int]]:
        """The samples of an account share out its host time, which is known exactly.

        A thread that is in no block has no such total, so its samples stand as they are. So do all
        where tasks had blocks, since those count the time for which they were suspended.
        """
        exact = {account.path: account.host_ns or 0 for account in accounts}
        sums: Counter[AccountTotals] = Counter()
        for spent, ns in self._ns.items():
            sums[spent.account] += ns
        for spent, ns in self._ns.items():
            account = spent.account
            is_billed = account.owner is account and not self._has_tasks
            yield spent, ns * exact.get(account.path, 0) // sums[account] if is_billed else ns

    def _with_details(self, lines: tuple[Line, ...]) -> Iterator[Line]:
        dearest = sorted(lines, key=lambda line: (cost_ns(line), line.idle_ns), reverse=True)
        ranks = {id(line): rank for rank, line in enumerate(dearest[:LINES_WITH_TEXT])}
        for line in lines:
            if (rank := ranks.get(id(line))) is not None:
                text = texts.line_at(line.file, line.line, self._date).strip()[:MAX_TEXT]
                moments = self._moments.get(Source(line.file, line.line), ())
                moments = moments if rank < LINES_WITH_MOMENTS else ()
                line = attrs.evolve(line, text=text or None, moments=moments)
            yield line
