"""What the run says of the captured launches: which are costly, and what a gain is worth."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain
from math import gcd, inf
from typing import NamedTuple

import attrs

from benchlib.analysis.operations import operations
from benchlib.analysis.speedups import what_if
from benchlib.model.account import Operation, Variant
from benchlib.model.distribution import Distribution
from benchlib.model.errors import BenchlibError, BenchlibWarning
from benchlib.model.frozen import FrozenDict
from benchlib.model.kinds import name_in_source
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source, whole_line
from benchlib.tuning.launch import Choice, Launch, Size
from benchlib.tuning.patched import reshaping_of
from benchlib.tuning.sizes import divides
from benchlib.tuning.skipped import Skipped
from benchlib.tuning.tap.keeping import LEAST_SHARE, MAX_TUNED
from benchlib.tuning.tap.listener import ACCOUNT
from benchlib.tuning.usage import Usage

IDLE_SHARE = 0.25
"""Of the mean duration. A launch that took less is not typical."""
MOST = 0.9


class Facts(NamedTuple):
    """What the run says of one captured launch."""

    name: str
    """What the run calls its kernel, which may have namesakes."""
    kernel: Operation
    line: Source | None
    device_ns: int
    """Like the next, of all launches of that program's kernel at those sizes."""
    mean_ns: float
    is_idle: bool
    common_size: Size
    """For each axis, the largest side that divides all global sizes of its line."""
    siblings: list[str]
    """The other kernels of its program that the run launched."""
    shares_its_line: list[str]
    """The other kernels that are launched there."""
    has_other_builds: bool
    usage: Usage | None = None
    unplain_lines: frozenset[Source | None] = frozenset()
    """Those that launch other kernels too, or that launch it through a library."""
    has_all_lines: bool = True
    """False if a launch may come from a line that is not known."""

    @property
    def has_own_options(self) -> bool:
        """Whether other build options would reach nothing else that the run launched."""
        return not (self.siblings or self.has_other_builds)

    @property
    def has_other_sizes(self) -> bool:
        """That take enough of the kernel's time to change which choice is best."""
        return self.device_ns < MOST * self.kernel.device_ns

    def lines_for(self, choice: Choice) -> list[Source]:
        """Those that are to get its local size: all, if they have one size and each can take it."""
        lines = [self.line] if self.line else []
        if self.usage and self.usage.local_size != () and self.usage.common_size:
            common = reshaping_of(choice).whole(self.usage.common_size)
            if divides(choice.local_size, common) and not choice.padded:
                lines += sorted(filter(None, map(whole_line, self.kernel.sources)))
        return list(dict.fromkeys(lines))


class _Site(NamedTuple):
    line: Source | None
    global_size: Size | None
    local_size: Size | None


class Profile:
    def __init__(
        self,
        snapshot: Snapshot,
        skipped: Iterable[Skipped] | None = None,
        usages: Mapping[str, Usage] = FrozenDict(),
    ) -> None:
        """`skipped` is None if all calls were recorded."""
        self.usages = usages
        """By the name that a kernel has in its source."""
        self._snapshot, self._has_all_calls = snapshot, skipped is None
        is_cut = any(each.cut_short for each in snapshot.processes)
        self._is_whole = not (is_cut or snapshot.left_out.get("children"))
        kernels = self.kernels = {o.name: o for o in operations(snapshot) if o.kind == "kernel"}
        for each in skipped or ():
            if (name := self.name_of(each.name, each.program)) in kernels:
                kernels[name] = _with_skipped(kernels[name], each)
        self.kernels = dict(sorted(kernels.items(), key=lambda item: -item[1].device_ns))
        """The costliest first."""

    def costliest(self) -> list[str]:
        """The kernels that are tuned unasked."""
        least_ns = LEAST_SHARE * sum(kernel.device_ns for kernel in self.kernels.values())
        first = list(self.kernels.values())[:MAX_TUNED]
        return [each.name for each in first if each is first[0] or each.device_ns >= least_ns]

    def name_of(self, function: str, program: str | None) -> str:
        """What the run calls a kernel, which may have namesakes."""
        for name, kernel in self.kernels.items():
            if name_in_source(name) == function and program in _programs(kernel):
                return name
        return function

    def facts(self, launch: Launch) -> Facts:
        name = self.name_of(launch.name, launch.program)
        kernel, sites = self.kernels[name], self._sites.get(name, {})
        alike = [variant for variant in kernel.variants if _is_like(variant, launch)]
        device_ns = sum(variant.device_ns for variant in alike)
        if not alike:  # The run tells only so many sizes apart.
            device_ns = (launch.duration_ns or 0) * launch.number
        mean_ns = device_ns / (sum(variant.count for variant in alike) or launch.number)
        own = [site for site in sites if site[1:] == (launch.global_size, launch.local_size)]
        line = max(own, key=sites.__getitem__).line if own else whole_line(kernel.source)
        others = {each: op for each, op in self.kernels.items() if each != name}
        return Facts(
            name,
            kernel,
            line,
            device_ns,
            mean_ns,
            is_idle=(launch.duration_ns or 0) < IDLE_SHARE * mean_ns,
            common_size=self._common_size(kernel, line, launch.global_size),
            siblings=[n for n, op in others.items() if _programs(op) & {launch.program, None}],
            shares_its_line=sorted(
                each for each, op in others.items() if line in map(whole_line, op.sources)
            ),
            has_other_builds=bool(_programs(kernel) - {launch.program, None}),
            usage=self.usages.get(launch.name),
            has_all_lines=self._is_whole and sum(kernel.sources.values()) == kernel.count,
            unplain_lines=frozenset(
                map(
                    whole_line,
                    chain(self._through_libraries, *(op.sources for op in others.values())),
                )
            ),
        )

    def _common_size(self, kernel: Operation, line: Source | None, whole: Size) -> Size:
        """Without the whole timeline, all the kernel's sizes count. An unknown one leaves 1."""
        sizes = {site.global_size for site in self._sites.get(kernel.name, ()) if site.line == line}
        if self._in_timeline[kernel.name] < kernel.count:
            sizes = {variant.global_size for variant in kernel.variants}
        known = [size or (1,) * len(whole) for size in sizes if len(size or whole) == len(whole)]
        return tuple(gcd(*sides) for sides in zip(whole, *known, strict=True))

    @cached_property
    def _through_libraries(self) -> set[Source | None]:
        commands = self._snapshot.timeline.commands
        return {each.source for each in commands if each.kind == "kernel" and each.within}

    @cached_property
    def _in_timeline(self) -> Counter[str]:
        return Counter(command.name for command in self._snapshot.timeline.commands)

    @cached_property
    def _sites(self) -> Mapping[str, Mapping[_Site, int]]:
        """The timeline's device time, by kernel."""
        found = {name: Counter[_Site]() for name in self.kernels}
        for each in self._snapshot.timeline.commands:
            if each.kind == "kernel" and each.name in found:
                site = _Site(whole_line(each.source), each.global_size, each.local_size)
                found[each.name][site] += each.duration_ns
        return found

    def run_ns(self, name: str, saved_ns: float) -> int | None:
        """The run's time without the capturing, if a kernel saved so much device time.

        None if the timeline cannot tell.
        """
        whole_ns = self.kernels[name].device_ns
        faster = {name: whole_ns / (whole_ns - saved_ns) if saved_ns else 1}
        with warnings.catch_warnings(), suppress(BenchlibError, BenchlibWarning):
            warnings.simplefilter("error", BenchlibWarning)
            return what_if(self._snapshot, faster, {ACCOUNT: inf}) if self._has_all_calls else None
        return None


def _programs(kernel: Operation) -> set[str | None]:
    return {variant.program for variant in kernel.variants}


def _is_like(variant: Variant, other: Launch | Skipped) -> bool:
    sizes = other.global_size, other.local_size
    return variant.program == other.program and (variant.global_size, variant.local_size) == sizes


def _with_skipped(kernel: Operation, skipped: Skipped) -> Operation:
    """Only its counts and totals are then right."""

    def more(old: Distribution) -> Distribution:
        return Distribution(old.count + skipped.launches, old.total_ns + skipped.device_ns)

    alike = next((each for each in kernel.variants if _is_like(each, skipped)), None)
    return attrs.evolve(
        kernel,
        coverage=attrs.evolve(kernel.coverage, timed=kernel.coverage.timed + skipped.launches),
        durations=more(kernel.durations),
        variants=tuple(
            attrs.evolve(each, durations=more(each.durations)) if each is alike else each
            for each in kernel.variants
        ),
    )
