"""What Aparapi reports: the stages of each kernel launch, and their totals for each kernel."""

from __future__ import annotations

from typing import ClassVar

import attrs

from benchlib.analysis.operations import operations
from benchlib.model.device import Device
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Command
from benchlib.model.units import UNKNOWN, duration
from benchlib.render.sheet import PLAIN, Sheet
from benchlib.render.text import visible


@attrs.frozen
class ProfileReport:
    """One timed launch. A stage is named or numbered, and a time that is not known is None."""

    STAGES: ClassVar[tuple[str, ...]] = ("build", "call", "queued", "submit", "start", "end")
    """Moments: the program's build begins, the kernel is called, and the four stamps."""

    kernel: str
    device: str
    thread: int | None
    """As from `threading.get_ident` in the launching thread."""
    id: int | None
    """Counts from 1 for each kernel, device and thread."""
    account: str
    stages_ns: tuple[int | None, ...]
    """For each stage, the time since the one before; 0 for the first."""

    def stage_ms(self, stage: str | int) -> float | None:
        """The time from the stage before to this one."""
        return _ms(self.stages_ns[self._index(stage)])

    def between_ms(self, first: str | int, last: str | int) -> float | None:
        """The time from one stage to another, which is negative if `last` comes earlier."""
        begin, end = self._index(first), self._index(last)
        low, high = sorted((begin, end))
        known = [ns for ns in self.stages_ns[low + 1 : high + 1] if ns is not None]
        if len(known) < high - low:
            return None
        return _ms(sum(known) if begin <= end else -sum(known))

    @property
    def conversion_ms(self) -> float | None:
        """The build of the kernel's program, on its first launch; 0 on the others."""
        return self.between_ms("build", "call")

    @property
    def execution_ms(self) -> float | None:
        """From the first stage to the last, so conversion is part of it where that is known."""
        return self.between_ms("call" if self.conversion_ms is None else "build", "end")

    def _index(self, stage: str | int) -> int:
        if stage in range(len(self.STAGES)):
            return int(stage)
        if stage in self.STAGES:
            return self.STAGES.index(stage)
        raise BenchlibError(f"there is no stage {stage!r}; the stages are {', '.join(self.STAGES)}")


@attrs.frozen
class AccumulatedReport:
    """All the timed launches of one kernel, on any device and thread, for the whole run."""

    kernel: str
    launches: int
    conversion_ms: float | None
    """Its programs' builds."""
    queued_ms: float | None
    """QUEUED to SUBMIT."""
    submitted_ms: float | None
    """SUBMIT to START."""
    running_ms: float
    """START to END."""

    @property
    def execution_ms(self) -> float | None:
        """The sum of the four, or of three if conversion is unknown."""
        if self.queued_ms is None or self.submitted_ms is None:
            return None
        return (self.conversion_ms or 0) + self.queued_ms + self.submitted_ms + self.running_ms


def report_of(command: Command, device: Device) -> ProfileReport:
    enqueueing = None
    if device.clock and command.queued_ns is not None and command.called_ns is not None:
        # The only step between two clocks, whose alignment can err by more than it lasts.
        enqueueing = max(device.clock.to_host(command.queued_ns) - command.called_ns, 0)
    return ProfileReport(
        command.name,
        device.name,
        command.track.thread if command.track else None,
        command.number,
        command.account,
        (
            0,
            None if command.called_ns is None else command.build_ns,
            enqueueing,
            _step(command.queued_ns, command.submit_ns),
            _step(command.submit_ns, command.start_ns),
            command.duration_ns,
        ),
    )


def launch_reports(
    snapshot: Snapshot, kernel: str | None = None, *, thread: int | None = None
) -> list[ProfileReport]:
    """A report for each launch in the timeline, oldest first: all, or one kernel's or thread's."""
    return [report_of(c, snapshot.devices[c.device]) for c in _launches(snapshot, kernel, thread)]


def last_report(
    snapshot: Snapshot, kernel: str | None = None, *, thread: int | None = None
) -> ProfileReport | None:
    """The last of `launch_reports`, or None if the timeline holds none."""
    commands = _launches(snapshot, kernel, thread)
    return report_of(commands[-1], snapshot.devices[commands[-1].device]) if commands else None


def accumulated_reports(snapshot: Snapshot) -> dict[str, AccumulatedReport]:
    """By kernel, the longest running first."""
    builds_known = all(account.build_ns is not None for account in snapshot.accounts)
    return {
        operation.name: AccumulatedReport(
            operation.name,
            operation.coverage.timed,
            _ms(operation.build_ns) if builds_known else None,
            _ms(operation.queued_ns),
            _ms(operation.submitted_ns),
            operation.device_ns / 1e6,
        )
        for operation in sorted(operations(snapshot), key=lambda operation: -operation.device_ns)
        if operation.kind == "kernel" and operation.coverage.timed
    }


def _launches(
    snapshot: Snapshot, kernel: str | None = None, thread: int | None = None
) -> list[Command]:
    """The timeline's launches in the order of their calls, and not device by device."""
    commands = (
        command
        for command in snapshot.timeline.commands
        if command.kind == "kernel"
        and kernel in (None, command.name)
        and thread in (None, command.track and command.track.thread)
    )
    return sorted(commands, key=lambda command: command.called_ns or 0)


def _step(earlier: int | None, later: int | None) -> int | None:
    return None if earlier is None or later is None or later < earlier else later - earlier


def _ms(ns: int | None) -> float | None:
    return None if ns is None else ns / 1e6


def view(snapshot: Snapshot, sheet: Sheet = PLAIN) -> list[str]:
    totals = accumulated_reports(snapshot)
    if not totals:
        return ["No kernel launch was timed."]
    rows = [["all launches", "count", "build", "queued", "submitted", "running", "total"]]
    for t in totals.values():
        times = t.conversion_ms, t.queued_ms, t.submitted_ms, t.running_ms, t.execution_ms
        rows.append([visible(t.kernel), f"{t.launches:,}", *map(_text, times)])

    latest = {c.name: c for c in _launches(snapshot)}
    last = [["last launch", "id", "build", "call", "queued", "submitted", "running", "total"]]
    for command in (latest[kernel] for kernel in totals if kernel in latest):
        report = report_of(command, snapshot.devices[command.device])
        number = UNKNOWN if report.id is None else f"{report.id:,}"
        steps = map(duration, report.stages_ns[1:])
        last.append([visible(report.kernel), number, *steps, _text(report.execution_ms)])
    return sheet.table(rows) + (["", *sheet.table(last)] if last[1:] else [])


def _text(milliseconds: float | None) -> str:
    return duration(None if milliseconds is None else milliseconds * 1e6)
