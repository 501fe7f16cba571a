"""Turns the sums of a recording's records into the model's values."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain, zip_longest
from operator import add, attrgetter
from typing import Any

import attrs

from benchlib.accounts.histogram import Histogram
from benchlib.accounts.series import Windows
from benchlib.accounts.totals import AccountTotals
from benchlib.model.account import Operation, Variant, pool_variants
from benchlib.model.calls import Enqueued
from benchlib.model.coverage import Coverage
from benchlib.model.distribution import Distribution
from benchlib.model.frozen import FrozenDict
from benchlib.model.kinds import Kind
from benchlib.model.process import Build
from benchlib.model.series import Series
from benchlib.model.source import Source, whole_line
from benchlib.model.timeline import LineBlame
from benchlib.recording.freeze_calls import Cost
from benchlib.recording.operations import Operations, OperationTotals, VariantKey, VariantTotals
from benchlib.recording.totals import AccountSums, Totals

_NO_SERIES, _NO_DURATIONS = Series(), Distribution()
_NO_CALLERS = FrozenDict[tuple[Source, Source], int]()
_sums = attrgetter(*attrs.fields_dict(AccountSums))


class FrozenTotals:
    """A copy of a recording's sums, which can be read without the fold lock."""

    def __init__(
        self, totals: Totals, unfinished: Totals, operations: Operations, window_ns: int
    ) -> None:
        self.accounts = {key: AccountSums(*_sums(each)) for key, each in totals.accounts.items()}
        for key, more in unfinished.accounts.items():
            before = self.accounts.get(key, AccountSums())
            self.accounts[key] = AccountSums(*map(add, _sums(before), _sums(more)))
        self.builds = tuple(
            Build(digest, b.kernels, b.count, b.total_ns, b.repeats, b.repeat_ns, b.source)
            for digest, b in sorted(totals.builds.items())
        )
        shared_line = cache(whole_line)
        self.blames = [
            LineBlame(
                account,
                cause.name,
                cause.account,
                cause.warmup,
                ns,
                shared_line(line),
                shared_line(cause.source),
                waits,
            )
            for (account, line, cause), (ns, waits) in totals.blames.items()
            if ns
        ]
        self.operations: defaultdict[AccountTotals, list[Operation]] = defaultdict(list)
        helpers = _helpers(operations)
        for (account, name, kind), operation in operations.all.items():
            self.operations[account].append(_operation(name, kind, operation, window_ns, helpers))
        self.costs = list(_costs([totals, unfinished], operations))


def _costs(totals: list[Totals], operations: Operations) -> Iterator[Cost]:
    for (path, site), blocked in chain.from_iterable(each.blocked.items() for each in totals):
        yield Cost(path, site, {"wait_ns": blocked.wait_ns, "build_ns": blocked.build_ns})
    for (account, name, kind), operation in operations.all.items():
        for site, sums in operation.sites.items():
            if sums.finished:
                enqueued = Enqueued(name, kind, sums.finished, sums.timed, sums.device_ns)
                yield Cost(account.path, site, {"nbytes": sums.nbytes}, enqueued)


def _helpers(operations: Operations) -> dict[Source, int]:
    """The lines that launch several kernels, each with how far out their callers first differ."""
    kernels: defaultdict[Source, set[str]] = defaultdict(set)
    stacks: defaultdict[Source, set[tuple[Source, ...]]] = defaultdict(set)
    for (_, name, _), operation in operations.all.items():
        for lines in operation.callers_ns:
            kernels[lines[0]].add(name)
            stacks[lines[0]].add(lines)
    return {
        line: next(out for out, same in enumerate(zip_longest(*each)) if len(set(same)) > 1)
        for line, each in stacks.items()
        if len(each) > 1 and len(kernels[line]) > 1
    }


def _callers_ns(
    operation: OperationTotals, helpers: dict[Source, int]
) -> FrozenDict[tuple[Source, Source], int]:
    sums: Counter[Any] = Counter()
    for lines, ns in operation.callers_ns.items():
        if 0 < (out := helpers.get(lines[0], 0)) < len(lines):
            sums[whole_line(lines[0]), whole_line(lines[out])] += ns
    return FrozenDict(+sums)


def series(windows: Windows, window_ns: int) -> Series:
    return Series(*windows.widened(window_ns)) if windows.counts else _NO_SERIES


def distribution(histogram: Histogram) -> Distribution:
    count, total, squares, shortest, longest, buckets = histogram.read()
    if not count:
        return _NO_DURATIONS
    return Distribution(count, total, squares, shortest, longest, tuple(buckets.items()))


def _operation(
    name: str, kind: Kind, totals: OperationTotals, window_ns: int, helpers: dict[Source, int]
) -> Operation:
    variants = [_variant(key, each) for key, each in totals.variants.items()]
    durations = Distribution.sum(variant.durations for variant in variants)
    variants = [variant for variant in variants if variant.count and kind == "kernel"]
    sources: dict[Source, int] = {}
    sources_ns: dict[Source, int] = {}
    for site, sums in totals.sites.items():
        if source := site.source:
            sources[source] = sources.get(source, 0) + sums.commands
            if sums.device_ns:
                sources_ns[source] = sources_ns.get(source, 0) + sums.device_ns
    return Operation(
        name,
        kind,
        Coverage(**totals.outcomes | {"timed": durations.count}),
        durations,
        nbytes=None if totals.unsized else totals.nbytes,
        timed_bytes=totals.timed_bytes,
        queued_ns=totals.queued_ns,
        submitted_ns=totals.submitted_ns,
        warmup_ns=totals.warmup_ns,
        build_ns=None if totals.unseen_builds else totals.build_ns,
        sources=FrozenDict(sources),
        sources_ns=FrozenDict(sources_ns),
        variants=pool_variants(variants) if len(variants) > 1 else tuple(variants),
        series=series(totals.windows, window_ns),
        enqueue_ns=totals.enqueue_ns,
        callers_ns=_callers_ns(totals, helpers) if helpers else _NO_CALLERS,
    )


def _variant(key: VariantKey, totals: VariantTotals) -> Variant:
    durations = distribution(totals.durations)
    if totals.earlier is not None:
        durations += distribution(totals.earlier)
    return Variant(*key, durations, *totals.limits, *totals.text)
