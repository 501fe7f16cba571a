"""Turns the sums of a recording's commands into the model's values."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from benchlib.accounts.histogram import Histogram
from benchlib.accounts.series import Windows
from benchlib.accounts.totals import AccountTotals
from benchlib.intercept import sources
from benchlib.model.account import Operation, Variant, pool_variants
from benchlib.model.calls import Enqueued
from benchlib.model.coverage import Coverage
from benchlib.model.distribution import Distribution
from benchlib.model.frozen import FrozenDict
from benchlib.model.kinds import Kind
from benchlib.model.series import Series
from benchlib.model.source import Source, whole_line
from benchlib.recording.operations import Operations, OperationTotals, VariantKey, VariantTotals
from benchlib.recording.totals import Cost

READING_S, READING_SHARE = 0.25, 0.02
"""The CPU time that a snapshot may spend on kernels' sources: at least, and of the run."""

_NO_SERIES, _NO_DURATIONS = Series(), Distribution()
_NO_CALLERS = FrozenDict[tuple[Source, Source], int]()


def by_account(
    operations: Operations, window_ns: int
) -> defaultdict[AccountTotals, list[Operation]]:
    found, helpers = defaultdict(list), _helpers(operations)
    for (account, name, kind), totals in operations.all.items():
        found[account].append(_operation(name, kind, totals, window_ns, helpers))
    return found


def read_kernels(operations: Operations, elapsed_ns: int) -> None:
    """Have their sources read, the costliest first."""
    times = Counter[tuple[str, str]]()
    for operation in operations.all.values():
        ns = sum(site.device_ns for site in operation.sites.values()) + operation.enqueue_ns
        for (digest, *_), variant in operation.variants.items():
            times[digest or "", variant.kernel or ""] += ns
    allowed_s = max(READING_S, READING_SHARE * elapsed_ns / 1e9)
    sources.study((kernel for kernel, _ in times.most_common()), allowed_s)


def costs(operations: Operations) -> Iterator[Cost]:
    for (account, name, kind), operation in operations.all.items():
        for site, (_, finished, timed, device_ns, nbytes) in operation.sites.items():
            if finished:
                enqueued = Enqueued(name, kind, finished, timed, device_ns)
                yield account.path, site, "operations", enqueued
            if nbytes:
                yield account.path, site, "nbytes", nbytes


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
    return Series(*windows.series(window_ns)) if windows.filled else _NO_SERIES


def distribution(histogram: Histogram) -> Distribution:
    count, total, squares, shortest, longest, buckets = histogram.read()
    if not count:
        return _NO_DURATIONS
    return Distribution(count, total, squares, shortest, longest, tuple(buckets.items()))


def _operation(
    name: str, kind: Kind, totals: OperationTotals, window_ns: int, helpers: dict[Source, int]
) -> Operation:
    variants = [_variant(key, each) for key, each in totals.variants.items()]
    durations = Distribution.sum([variant.durations for variant in variants])
    variants = [variant for variant in variants if variant.count and kind == "kernel"]
    counts: dict[Source, int] = {}
    sources_ns: dict[Source, int] = {}
    for site, sums in totals.sites.items():
        if source := site.source:
            counts[source] = counts.get(source, 0) + sums.commands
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
        sources=FrozenDict(counts),
        sources_ns=FrozenDict(sources_ns),
        variants=pool_variants(variants) if len(variants) > 1 else tuple(variants),
        series=series(totals.windows, window_ns),
        enqueue_ns=totals.enqueue_ns,
        callers_ns=_callers_ns(totals, helpers) if helpers else _NO_CALLERS,
    )


def _variant(key: VariantKey, totals: VariantTotals) -> Variant:
    durations = Distribution.sum(map(distribution, totals.durations))
    if (effects := sources.effects(key[0], totals.kernel)) is None:
        return Variant(*key, durations, *totals.limits)
    elementwise = all(use.element_bytes for use in effects.uses if use.reads or use.writes)
    access = "".join("w" if use.writes else "r" for use in effects.uses)
    return Variant(*key, durations, *totals.limits, elementwise, access, effects)
