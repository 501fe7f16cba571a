"""Turns the sums of a recording's records into the model's values."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any

import attrs

from benchlib.accounts.calls import CallSite
from benchlib.accounts.histogram import Histogram
from benchlib.accounts.series import MAX_WINDOWS, Windows
from benchlib.accounts.totals import AccountTotals
from benchlib.capture.records import KernelLimits
from benchlib.model.account import Operation, Variant, pool_variants
from benchlib.model.buckets import bucket_bounds
from benchlib.model.calls import Enqueued, Figures
from benchlib.model.coverage import Coverage
from benchlib.model.distribution import Distribution
from benchlib.model.frozen import FrozenDict
from benchlib.model.kinds import Kind
from benchlib.model.process import Build
from benchlib.model.series import Series
from benchlib.model.source import Source, whole_line
from benchlib.model.timeline import LineBlame
from benchlib.recording.timeline import Group
from benchlib.recording.totals import CallTotals, OperationTotals, Totals, VariantKey, VariantTotals


@attrs.define
class FrozenTotals:
    """A copy of one or more `Totals`, which can be read without the fold lock."""

    accounts: defaultdict[AccountTotals, Counter[str]] = attrs.Factory(lambda: defaultdict(Counter))
    operations: defaultdict[AccountTotals, list[Operation]] = attrs.Factory(
        lambda: defaultdict(list)
    )
    builds: list[Build] = attrs.Factory(list)
    blames: list[LineBlame] = attrs.Factory(list)
    calls: list[tuple[str, CallSite, Figures]] = attrs.Factory(list)

    def add(self, totals: Totals, timeline: list[Group], window_ns: int) -> None:
        for account, figures in totals.accounts.items():
            self.accounts[account].update(figures)
        helpers = _helpers(totals)
        for key, operation in totals.operations.items():
            if any(operation.outcomes.values()):
                kept = partial(_durations, timeline, key)
                frozen = _operation(key[1], key[2], operation, window_ns, kept)
                if callers_ns := _callers_ns(operation, helpers):
                    frozen = attrs.evolve(frozen, callers_ns=callers_ns)
                self.operations[key[0]].append(frozen)
        self.builds += (
            Build(digest, b.kernels, b.count, b.total_ns, b.repeats, b.repeat_ns, b.source)
            for digest, b in sorted(totals.builds.items())
        )
        self.blames += (
            LineBlame(
                account,
                cause.name,
                cause.account,
                cause.warmup,
                ns,
                whole_line(line),
                whole_line(cause.source),
                waits,
            )
            for (account, line, cause), (ns, waits) in totals.blames.items()
            if ns
        )
        self.calls += ((*key, _figures(call)) for key, call in totals.calls.items())


def _helpers(totals: Totals) -> dict[Source, int]:
    """The lines that launch several kernels, each with how far out their callers first differ."""
    kernels: defaultdict[Source, set[str]] = defaultdict(set)
    stacks: defaultdict[Source, set[tuple[Source, ...]]] = defaultdict(set)
    for (_, name, _), operation in totals.operations.items():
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


def _figures(call: CallTotals) -> Figures:
    operations = (Enqueued(*key, *sums) for key, sums in sorted(call.operations.items()) if sums[0])
    return Figures(
        wait_ns=call.wait_ns,
        build_ns=call.build_ns,
        nbytes=call.nbytes,
        operations=tuple(operations),
    )


def series(windows: Windows, window_ns: int, *latest: tuple[int, int, int]) -> Series:
    """`latest` is a moment, a count and a total that are not in the windows yet."""
    width, filled = windows.widened(window_ns)
    counts, totals = [0] * (MAX_WINDOWS + 1), [0] * (MAX_WINDOWS + 1)
    for index, count, total_ns in (
        *((index, *sums) for index, sums in list(filled.items())),
        *((at_ns // width, count, total_ns) for at_ns, count, total_ns in latest),
    ):
        counts[min(index, MAX_WINDOWS)] += count
        totals[min(index, MAX_WINDOWS)] += total_ns
    length = max((index + 1 for index, count in enumerate(counts) if count > 0), default=0)
    counts, totals = ([max(value, 0) for value in column[:length]] for column in (counts, totals))
    return Series(width, tuple(counts), tuple(totals)) if length else Series()


def distribution(histogram: Histogram) -> Distribution:
    total, squares, shortest, longest, buckets = histogram.read()
    if not buckets:
        return Distribution()
    count = sum(buckets.values())
    return Distribution(count, total, squares, shortest, longest, tuple(sorted(buckets.items())))


def _operation(
    name: str, kind: Kind, totals: OperationTotals, window_ns: int, kept: Callable[[], list[int]]
) -> Operation:
    variants = [_variant(key, each) for key, each in totals.variants.items()]
    durations, figures = Distribution.sum(variant.durations for variant in variants), totals.figures
    renamed = any(each.withdrawn for each in totals.variants.values())
    if renamed and len(rest := kept()) == durations.count:
        durations = Distribution.of(rest)
    outcomes = totals.outcomes.copy()
    # What is left over was being folded when Ctrl-C struck.
    outcomes["interrupted"] += max(outcomes["timed"] - durations.count, 0)
    outcomes["timed"] = durations.count
    return Operation(
        name,
        kind,
        Coverage(**outcomes),
        durations,
        nbytes=None if figures["unsized"] else figures["nbytes"],
        timed_bytes=figures["timed_bytes"],
        queued_ns=figures["queued_ns"],
        submitted_ns=figures["submitted_ns"],
        warmup_ns=figures["warmup_ns"],
        build_ns=None if figures["unseen_builds"] else figures["build_ns"],
        sources=FrozenDict(+totals.lines),
        sources_ns=FrozenDict(+totals.lines_ns),
        variants=pool_variants(v for v in variants if v.count) if kind == "kernel" else (),
        series=series(totals.windows, window_ns),
        enqueue_ns=figures["enqueue_ns"],
    )


def _variant(key: VariantKey, totals: VariantTotals) -> Variant:
    """What devices disagree on is unknown."""
    limits = next(iter(totals.limits)) if len(totals.limits) == 1 else KernelLimits()
    return Variant(*key, _remaining(totals), *limits, *totals.text)


def _durations(timeline: list[Group], key: tuple[AccountTotals, str, str]) -> list[int]:
    groups = (g for g in timeline if (g.account.owner, g.name, g.site.kind) == key)
    return [record.end - record.start for group in groups for record in group.records]


def _remaining(durations: VariantTotals) -> Distribution:
    """After a renaming, the extremes are known only to within their buckets."""
    whole = distribution(durations.added)
    if not durations.withdrawn:
        return whole
    part = distribution(durations.withdrawn[0])
    if part.count >= whole.count:
        return Distribution()
    buckets = sorted((Counter(dict(whole.buckets)) - Counter(dict(part.buckets))).items())
    return Distribution(
        whole.count - part.count,
        whole.total_ns - part.total_ns,
        whole.squares - part.squares,
        max(whole.min_ns or 0, bucket_bounds(buckets[0][0])[0]),
        min(whole.max_ns or 0, bucket_bounds(buckets[-1][0])[1]),
        tuple(buckets),
    )
