"""The sums of a recording's records that no name can change. They stay exact in any run."""

from __future__ import annotations

from collections import Counter, defaultdict
from operator import add
from typing import Any
from weakref import WeakSet

import attrs

from benchlib.accounts.calls import CallSite
from benchlib.accounts.totals import AccountTotals
from benchlib.intercept.records import DeviceLabel, ProgramLabel
from benchlib.model.paths import OTHER
from benchlib.model.source import Source
from benchlib.recording.window import Cause, Group
from benchlib.runtime.faults import warn_once

MAX_NAMES = 20_000
"""Of operations, their sites, callers and variants, other sites, blames and built sources, each."""
OTHER_SITE = CallSite((OTHER,), OTHER)

Cost = tuple[str, CallSite, str, Any]
"""An account's path, a call site, a field of `Line`, and what the site adds to that field."""


@attrs.define
class AccountSums:
    """What an account's OpenCL calls add to the fields of its `Account` and `Coverage`."""

    commands: int = 0
    untimed: int = 0
    device_ns: int = 0
    internal_error: int = 0
    waits: int = 0
    wait_ns: int = 0
    unexplained_ns: int = 0
    builds: int = 0
    build_ns: int = 0
    allocated_bytes: int = 0
    object_calls: int = 0
    host_copies: int = 0
    host_copy_ns: int = 0
    host_copy_bytes: int = 0

    def __add__(self, other: AccountSums) -> AccountSums:
        return AccountSums(*map(add, attrs.astuple(self), attrs.astuple(other)))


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
    def __init__(self) -> None:
        self.accounts: defaultdict[AccountTotals, AccountSums] = defaultdict(AccountSums)
        self.blocked: Counter[tuple[str, CallSite, str]] = Counter()
        """The time in waits and in builds, by the first three items of a `Cost`."""
        self.builds: dict[str, BuildTotals] = {}
        self.blames: dict[tuple[str, Source | None, Cause], tuple[int, int]] = {}
        """By the account and the line that waited: the time, and the number of waits."""
        self.launches: Counter[tuple[str, int, int]] = Counter()
        """The number of the latest timed launch, by kernel, device and thread."""
        self.wait_count = 0
        self._names: set[tuple[AccountTotals, str, str]] = set()

    def name_within_limit(self, account: AccountTotals, name: str, kind: str) -> str:
        if len(self._names) < MAX_NAMES or (account.owner, name, kind) in self._names:
            self._names.add((account.owner, name, kind))
            return name
        warn_once("names", f"kinds of command past {MAX_NAMES:,} are pooled as {OTHER}")
        return OTHER

    def add(self, group: Group) -> None:
        site = group.site
        if site.type:
            self._add_commands(group)
        if site.blocking:
            self._add_waits(group)
        elif site.kind == "build":
            self._add_builds(group)
        elif site.kind in ("making", "release"):
            self._add_object_calls(group)
        elif site.kind == "allocation":
            self.accounts[group.account.owner].allocated_bytes += group.records.sums.nbytes

    def count_launches(self, groups: list[Group], sign: int = 1) -> None:
        for group in groups:
            site = group.site
            if site.kind == "kernel" and group.is_timed and group.queue and not site.adopted:
                key = group.name, group.queue.device, site.caller.thread
                self.launches[key] += sign * len(group.records)

    def _add_commands(self, group: Group) -> None:
        site, count, account = group.site, len(group.records), self.accounts[group.account.owner]
        account.commands += count * (site.outcome != "sync")
        account.untimed += count * (site.outcome == "no_profiling")
        if group.queue is None:  # They were lost before they had a name.
            account.internal_error += count * (site.outcome == "internal_error")
        elif site.outcome == "timed":
            account.device_ns += group.records.sums.device_ns
        self.count_launches([group])
        if group.first and site.program and site.queue:
            self._unmark_repeat(site.program, site.queue.device)

    def _add_blocked(self, group: Group, field: str) -> None:
        key = group.account.path, group.call_site, field
        if len(self.blocked) >= MAX_NAMES and key not in self.blocked:
            key = group.account.path, OTHER_SITE, field
        self.blocked[key] += group.records.sums.host_ns

    def _add_waits(self, group: Group) -> None:
        self.accounts[group.account].wait_ns += group.records.sums.host_ns
        self._add_blocked(group, "wait_ns")
        self.wait_count += len(group.records)
        if group.site.name != "flush":  # That one is benchlib's own.
            self.accounts[group.account.owner].waits += len(group.records)

    def add_blame(self, waits: Group, cause: Cause, ns: int, count: int) -> None:
        key = waits.account.path, waits.call_site.source, cause
        if key not in self.blames and len(self.blames) >= MAX_NAMES:
            key = waits.account.path, None, Cause(OTHER, OTHER, None)
        before_ns, before = self.blames.get(key, (0, 0))
        self.blames[key] = before_ns + ns, before + count

    def _add_object_calls(self, group: Group) -> None:
        figures, records = self.accounts[group.account.owner], group.records
        figures.object_calls += len(records)
        if group.site.copies_host:
            figures.host_copies += len(records)
            figures.host_copy_ns += records.sums.host_ns
            figures.host_copy_bytes += records.sums.nbytes

    def _add_builds(self, group: Group) -> None:
        self.accounts[group.account].build_ns += group.records.sums.host_ns
        self._add_blocked(group, "build_ns")
        self.accounts[group.account.owner].builds += len(group.records)
        program = group.site.program
        if program and program.digest:
            for record in group.records:
                self._add_build(program, program.digest, record.returned - record.called, group)

    def _unmark_repeat(self, program: ProgramLabel, device: DeviceLabel) -> None:
        """A build that runs on a new device is no repeat. PoCL's builds hide sub-devices."""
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
