"""The `launches` view: Aparapi's accumulated and last report of each kernel."""

from __future__ import annotations

from benchlib.analysis.launches import accumulated_reports, launched, report_of
from benchlib.model.snapshot import Snapshot
from benchlib.render.screen import PLAIN, Screen
from benchlib.render.text import visible
from benchlib.render.units import UNKNOWN, duration


def view(snapshot: Snapshot, screen: Screen = PLAIN) -> list[str]:
    totals = accumulated_reports(snapshot)
    if not totals:
        return ["No kernel launch was timed."]
    rows = [["all launches", "count", "build", "queued", "submitted", "running", "total"]]
    for t in totals.values():
        times = t.conversion_ms, t.queued_ms, t.submitted_ms, t.running_ms, t.execution_ms
        rows.append([visible(t.kernel), f"{t.launches:,}", *map(_ms, times)])

    latest = {c.name: c for c in launched(snapshot)}
    last = [["last launch", "id", "build", "call", "queued", "submitted", "running", "total"]]
    for command in (latest[kernel] for kernel in totals if kernel in latest):
        report = report_of(command, snapshot.devices[command.device])
        number = UNKNOWN if report.id is None else f"{report.id:,}"
        steps = map(duration, report.stages_ns[1:])
        last.append([visible(report.kernel), number, *steps, _ms(report.execution_ms)])
    return screen.table(rows) + (["", *screen.table(last)] if last[1:] else [])


def _ms(milliseconds: float | None) -> str:
    return duration(None if milliseconds is None else milliseconds * 1e6)
