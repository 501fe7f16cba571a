"""The sums of a recording's records. They stay exact however long it runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any
from weakref import WeakSet

from benchlib.accounts.calls import CallSite, calling_lines
from benchlib.accounts.histogram import Histogram
from benchlib.accounts.series import Windows, window_for
from benchlib.accounts.totals import AccountTotals
from benchlib.capture.kernel_text import KernelText
from benchlib.capture.records import (
    END,
    START,
    DeviceLabel,
    KernelLimits,
    ProgramLabel,
    Records,
    Sizes,
)
from benchlib.model.paths import OTHER
from benchlib.model.source import Source
from benchlib.recording.timeline import Cause, Group
from benchlib.runtime.faults import warn_once

MAX_NAMES = 20_000
"""Of operations, their lines, callers and variants, call sites, blames and built sources, each."""
MAX_VARIANTS = 32
"""Of one operation."""

VariantKey = tuple[str | None, str | None, Sizes, Sizes]
NO_VARIANT: VariantKey = None, None, None, None
OTHER_SITE = CallSite((OTHER,), OTHER)


class VariantTotals:
    def __init__(self) -> None:
        self.added = Histogram()
        self.withdrawn: list[Histogram] = []
        """Those of the commands that `track` has since renamed, if there are any."""
        self.limits: set[KernelLimits] = set()
        self.text = KernelText()

    def add(self, records: Records, sign: int) -> None:
        if sign < 0 and not self.withdrawn:
            self.withdrawn.append(Histogram())
        (self.added if sign > 0 else self.withdrawn[0]).add_all(records[START], records[END])


class OperationTotals:
    """The commands of one name in one account."""

    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.figures: Counter[str] = Counter()
        self.lines: Counter[Source] = Counter()
        self.lines_ns: Counter[Source] = Counter()
        self.callers_ns: Counter[tuple[Source, ...]] = Counter()
        """Of a kernel, by `calling_lines`."""
        self.variants: defaultdict[VariantKey, VariantTotals] = defaultdict(VariantTotals)
        self.windows = Windows()


class CallTotals:
    """What one line cost, reached by one path in one account."""

    def __init__(self) -> None:
        self.wait_ns = self.build_ns = self.nbytes = 0
        self.operations: defaultdict[tuple[str, Any], list[int]] = defaultdict(lambda: [0, 0, 0])
        """By name and kind: the count, the timed ones, and their device time."""


class BuildTotals:
    def __init__(self, kernels: str) -> None:
        self.kernels = kernels
        self.devices: set[tuple[int, ...]] = set()
        """What it was built for. A first build for another device is no repeat."""
        self.ran_on: set[DeviceLabel] = set()
        self.repeated: WeakSet[ProgramLabel] = WeakSet()
        self.count = self.total_ns = self.repeats = self.repeat_ns = 0
        self.source: Source | None = None


class Totals:
    def __init__(self, started_ns: int) -> None:
        self.accounts: defaultdict[AccountTotals, Counter[str]] = defaultdict(Counter)
        """Commands, waits, builds and allocations, by their fields of `Account` and `Coverage`."""
        self.operations: dict[tuple[AccountTotals, str, Any], OperationTotals] = {}
        self.calls: defaultdict[tuple[str, CallSite], CallTotals] = defaultdict(CallTotals)
        self.builds: dict[str, BuildTotals] = {}
        self.blames: dict[tuple[str, Source | None, Cause], tuple[int, int]] = {}
        """By the account and the line that waited: the time, and the number of waits."""
        self.launches: Counter[tuple[str, int, int]] = Counter()
        """The timed ones, by kernel, device and thread."""
        self.wait_count = 0
        self._started_ns = started_ns
        self._lines = self._callers = self._variants = 0

    def name_within_limit(self, account: AccountTotals, name: str, kind: str) -> str:
        if len(self.operations) < MAX_NAMES or (account.owner, name, kind) in self.operations:
            return name
        warn_once("names", f"kinds of command past {MAX_NAMES:,} are pooled as {OTHER}")
        return OTHER

    def operation(self, group: Group) -> OperationTotals:
        key = group.account.owner, group.name, group.site.kind
        return self.operations.get(key) or self.operations.setdefault(key, OperationTotals())

    def add_commands(self, group: Group, sign: int = 1) -> None:
        """With a sign of -1, take them out again."""
        sums, site, count = group.records.sums, group.site, len(group.records)
        account = self.accounts[group.account.owner]
        account["commands"] += sign * count * (site.outcome != "sync")
        account["untimed"] += sign * count * (site.outcome == "no_profiling")
        if group.queue is None:  # They were lost before they had a name.
            account[site.outcome] += sign * count
            return
        operation = self.operation(group)
        if group.first and site.program and site.queue:
            self._excuse_repeat(site.program, site.queue.device)

        nbytes, unsized = sums.nbytes, sums.unsized
        figures = {"nbytes": nbytes, "unsized": unsized, "warmup_ns": group.warmup_ns}
        figures |= {"build_ns": group.build_ns or 0, "unseen_builds": group.build_ns is None}
        figures["enqueue_ns"] = 0 if site.blocking else sums.host_ns
        operation.outcomes[site.outcome] += sign * count
        timed = ran_ns = 0
        if site.outcome == "timed":
            timed, ran_ns = count, sums.device_ns
            account["device_ns"] += sign * ran_ns
            self._add_timed(operation, group, sign)
            figures["queued_ns"], figures["submitted_ns"] = (
                sums.queued_ns,
                sums.submitted_ns,
            )
            figures["timed_bytes"] = nbytes
            if site.kind == "kernel":
                self.launches[group.name, group.queue[0], site.caller.thread] += sign * count
        for figure, amount in figures.items():
            operation.figures[figure] += sign * amount

        source = group.call_site.source
        if source and (source in operation.lines or self._lines < MAX_NAMES):
            self._lines += source not in operation.lines
            operation.lines[source] += sign * count
            operation.lines_ns[source] += sign * ran_ns
        if site.kind == "kernel" and (lines := calling_lines(site.caller.frames)):
            is_new = lines not in operation.callers_ns
            if not is_new or self._callers < MAX_NAMES:
                self._callers += is_new
                operation.callers_ns[lines] += sign * ran_ns
        if site.kind != "sync" and site.outcome != "pending":
            call = self._call(group)
            call.nbytes += sign * nbytes
            own = call.operations[group.name, site.kind]
            own[:] = own[0] + sign * count, own[1] + sign * timed, own[2] + sign * ran_ns

    def _add_timed(self, operation: OperationTotals, group: Group, sign: int) -> None:
        records, site, key = group.records, group.site, NO_VARIANT
        if site.program:
            key = site.program.digest, site.program.options, site.global_size, site.local_size
        if key not in operation.variants:
            full = len(operation.variants) >= MAX_VARIANTS or self._variants >= MAX_NAMES
            key = NO_VARIANT if full else key
            self._variants += not full
        variant = operation.variants[key]
        variant.add(records, sign)
        if site.program and key is not NO_VARIANT:
            variant.limits.add(site.limits)
            variant.text = site.program.texts.get(site.kernel or "", variant.text)

        zero = self._started_ns
        width = window_for(max(records.sums.last_called - zero, 0))
        for window, part in records.by_window(width, zero):
            operation.windows.add(
                max(window, 0) * width, sign * len(part), sign * part.sums.device_ns
            )

    def _call(self, group: Group) -> CallTotals:
        key = group.account.path, group.call_site
        if key not in self.calls and len(self.calls) >= MAX_NAMES:
            key = group.account.path, OTHER_SITE
        return self.calls[key]

    def add_waits(self, group: Group) -> None:
        waited_ns = group.records.sums.host_ns
        self.accounts[group.account]["wait_ns"] += waited_ns
        self._call(group).wait_ns += waited_ns
        self.wait_count += len(group.records)
        if group.site.name != "flush":  # That one is benchlib's own.
            self.accounts[group.account.owner]["waits"] += len(group.records)

    def add_blame(self, waits: Group, cause: Cause, ns: int, count: int) -> None:
        key = waits.account.path, waits.call_site.source, cause
        if key not in self.blames and len(self.blames) >= MAX_NAMES:
            key = waits.account.path, None, Cause(OTHER, OTHER, None)
        before_ns, before = self.blames.get(key, (0, 0))
        self.blames[key] = before_ns + ns, before + count

    def add_object_calls(self, group: Group) -> None:
        figures, records = self.accounts[group.account.owner], group.records
        figures["object_calls"] += len(records)
        if group.site.copies_host:
            figures["host_copies"] += len(records)
            figures["host_copy_ns"] += records.sums.host_ns
            figures["host_copy_bytes"] += records.sums.nbytes

    def add_builds(self, group: Group) -> None:
        self.accounts[group.account]["build_ns"] += group.records.sums.host_ns
        self._call(group).build_ns += group.records.sums.host_ns
        self.accounts[group.account.owner]["builds"] += len(group.records)
        program = group.site.program
        if program and program.digest:
            for record in group.records:
                self._add_build(program, program.digest, record.returned - record.called, group)

    def _excuse_repeat(self, program: ProgramLabel, device: DeviceLabel) -> None:
        """PoCL names the parent as a sub-device's program's device. A launch tells the truth."""
        build = self.builds.get(program.digest or "")
        if build and device not in build.ran_on:
            if build.ran_on and program in build.repeated:
                build.repeated.discard(program)
                build.repeats -= 1
                build.repeat_ns -= program.build_ns or 0
            build.ran_on.add(device)

    def _add_build(self, program: ProgramLabel, digest: str, ns: int, group: Group) -> None:
        pooled = digest not in self.builds and len(self.builds) >= MAX_NAMES
        key, kernels = (OTHER, OTHER) if pooled else (digest, program.kernels)
        build = self.builds.setdefault(key, BuildTotals(kernels))
        if program.devices in build.devices:
            build.repeats += 1
            build.repeat_ns += ns
            build.repeated.add(program)
        elif not pooled:
            build.devices.add(program.devices)
        build.count += 1
        build.total_ns += ns
        build.source = group.call_site.source
