"""What `benchlib run` was asked for, which holds for the program's Python children too."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import attrs

from benchlib.api import capture
from benchlib.capture.attach import has_gil
from benchlib.cli import program
from benchlib.cli.billing import Billing
from benchlib.cli.family import Family
from benchlib.integrations.final_report import final_report
from benchlib.integrations.outputs import Output
from benchlib.model.run import Run
from benchlib.runtime.provenance import claim

_TAP = "BENCHLIB_TAP"
"""Set by `benchlib tune`, which prints the table itself."""


@attrs.frozen
class Job:
    name: str
    """What the program would be imported as."""
    path: str
    """Its `sys.path[0]`."""
    package: str | None
    """Where its code is, if that is installed."""
    bill: list[str]
    recording: dict[str, Any]
    """The options of `reset`."""
    table: dict[str, Any]
    """The options of `print`."""
    outputs: list[str]
    source: bool
    """Whether a page shows the program's code."""
    every_s: float | None
    folder: str
    run: Run

    def start(self, billing: Billing, family: Family) -> program.Prepare | None:
        report = final_report
        report.outputs = [Output(name, self.folder, source=self.source) for name in self.outputs]
        report.every_s, report.family, report.run = self.every_s, family, self.run
        report.is_child = not family.is_led_here
        report.table = None if report.is_child else self.table
        report.arm()
        if hasattr(os, "register_at_fork"):  # Last, so that a child who counts can also report.
            os.register_at_fork(after_in_child=family.forked)
        if self.package:
            claim(self.package)
        if notes := os.environ.get(_TAP):
            from benchlib.tuning import tap

            tap.start(notes)
            report.table = None
        capture()
        prepare = billing.start(self.name)
        report.benchmark.reset(**self.recording)
        return prepare

    def lead(self, billing: Billing) -> program.Prepare | None:
        return self.start(billing, Family.found(json.dumps(attrs.asdict(self))))


def follow() -> None:
    """In a child, or after an `exec`, before the program loads."""
    if not (final_report.benchmark.enabled and (family := Family.join())):
        return
    if has_gil():
        orders = json.loads(family.orders)
        job = Job(**orders | {"run": Run(**orders["run"])})
        if prepare := job.start(Billing(job.bill), family):
            program.prepare_next_module(prepare, only="__mp_main__")
        for folder in {job.path, os.path.dirname(os.path.abspath(sys.argv[0]))}:
            program.forget_shadowed(folder)
    family.announce()  # Last: a pool may stop a worker that is still starting, and nothing is lost.
