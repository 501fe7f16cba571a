"""The sums of a recording's commands, by account and name."""

from __future__ import annotations

from copy import copy
from operator import add
from typing import Any, NamedTuple

import attrs

from benchlib.accounts.calls import CallSite, calling_lines
from benchlib.accounts.histogram import Histogram
from benchlib.accounts.series import Windows, window_for
from benchlib.accounts.totals import AccountTotals
from benchlib.intercept.records import END, START, KernelLimits, Sizes
from benchlib.model.source import Source
from benchlib.recording.totals import MAX_NAMES, OTHER_SITE
from benchlib.recording.window import Group

MAX_VARIANTS = 32
"""Of one operation."""


VariantKey = tuple[str | None, str | None, Sizes, Sizes]
"""A program's digest and options, and the global and local size."""
NO_VARIANT: VariantKey = None, None, None, None
_NO_LIMITS = KernelLimits()


class VariantTotals(NamedTuple):
    durations: tuple[Histogram, ...]
    """New ones go to the last. A copy shares the others with its original."""
    limits: KernelLimits
    """What devices disagree on is unknown."""
    kernel: str | None
    """Its name in the source."""


class SiteTotals(NamedTuple):
    """An operation's commands from one call site."""

    commands: int = 0
    finished: int = 0
    timed: int = 0
    device_ns: int = 0
    nbytes: int = 0
    """Of the finished ones."""


@attrs.define
class OperationTotals:
    """The commands of one name in one account. See `Operation`."""

    outcomes: dict[str, int] = attrs.Factory(dict)
    sites: dict[CallSite, SiteTotals] = attrs.Factory(dict)
    callers_ns: dict[tuple[Source, ...], int] = attrs.Factory(dict)
    """Of a kernel, by `calling_lines`."""
    variants: dict[VariantKey, VariantTotals] = attrs.Factory(dict)
    windows: Windows = Windows()
    nbytes: int = 0
    unsized: int = 0
    timed_bytes: int = 0
    queued_ns: int = 0
    submitted_ns: int = 0
    warmup_ns: int = 0
    build_ns: int = 0
    unseen_builds: int = 0
    enqueue_ns: int = 0

    def copy(self) -> OperationTotals:
        return attrs.evolve(
            self,
            outcomes=self.outcomes.copy(),
            sites=self.sites.copy(),
            callers_ns=self.callers_ns.copy(),
            variants={
                key: variant._replace(durations=(*variant.durations, Histogram()))
                for key, variant in self.variants.items()
            },
        )


class Operations:
    def __init__(self, started_ns: int) -> None:
        self.all: dict[tuple[AccountTotals, str, Any], OperationTotals] = {}
        """By account, name and kind."""
        self._started_ns = started_ns
        self._sites = self._callers = self._variants = 0

    def including(self, groups: list[Group]) -> Operations:
        """A copy with these commands too. It shares the operations that they leave alone."""
        twin = copy(self)
        changed = {(group.account.owner, group.name, group.site.kind) for group in groups}
        twin.all = self.all | {key: self.all[key].copy() for key in changed if key in self.all}
        for group in groups:
            twin.add(group)
        return twin

    def add(self, group: Group) -> None:
        sums, site, count = group.records.sums, group.site, len(group.records)
        key = group.account.owner, group.name, site.kind
        operation = self.all.get(key) or self.all.setdefault(key, OperationTotals())
        operation.outcomes[site.outcome] = operation.outcomes.get(site.outcome, 0) + count
        operation.nbytes += sums.nbytes
        operation.unsized += sums.unsized
        operation.build_ns += group.build_ns or 0
        operation.unseen_builds += group.build_ns is None
        operation.warmup_ns += group.warmup_ns
        operation.enqueue_ns += 0 if site.blocking else sums.host_ns
        if site.outcome == "timed":
            self._add_timed(operation, group)
            more = SiteTotals(count, count, count, sums.device_ns, sums.nbytes)
        elif site.outcome in ("pending", "sync"):
            more = SiteTotals(count)
        else:
            more = SiteTotals(count, count, nbytes=sums.nbytes)

        at = group.call_site
        if at not in operation.sites:
            at = at if self._sites < MAX_NAMES else OTHER_SITE
            self._sites += 1
        before = operation.sites.get(at)
        operation.sites[at] = SiteTotals(*map(add, before, more)) if before else more
        if site.kind == "kernel" and (lines := calling_lines(site.caller.frames)):
            is_new = lines not in operation.callers_ns
            if not is_new or self._callers < MAX_NAMES:
                self._callers += is_new
                operation.callers_ns[lines] = operation.callers_ns.get(lines, 0) + more.device_ns

    def _add_timed(self, operation: OperationTotals, group: Group) -> None:
        records, site, key = group.records, group.site, NO_VARIANT
        if program := site.program:
            key = program.digest, program.options, site.global_size, site.local_size
        if key not in operation.variants:
            full = len(operation.variants) >= MAX_VARIANTS or self._variants >= MAX_NAMES
            key = NO_VARIANT if full else key
            self._variants += not full
        limits = _NO_LIMITS if key is NO_VARIANT else site.limits
        variant = operation.variants.get(key) or VariantTotals((Histogram(),), limits, site.kernel)
        limits = limits if limits == variant.limits else _NO_LIMITS
        kernel = site.kernel if site.kernel == variant.kernel else None  # `track` can pool them.
        operation.variants[key] = VariantTotals(variant.durations, limits, kernel)
        variant.durations[-1].add_all(records[START], records[END])

        operation.timed_bytes += records.sums.nbytes
        operation.queued_ns += records.sums.queued_ns
        operation.submitted_ns += records.sums.submitted_ns
        zero = self._started_ns
        width = window_for(max(records.sums.last_called - zero, 0))
        for window, part in records.by_window(width, zero):
            at_ns = max(window, 0) * width
            operation.windows = operation.windows.including(at_ns, len(part), part.sums.device_ns)
