"""The environment variables, which are read when benchlib is imported."""

from __future__ import annotations

import os

from benchlib.api import get_benchmark, start_afresh
from benchlib.intercept.attach import prepare
from benchlib.model.errors import BenchlibError
from benchlib.runtime.drivers import fall_back_on_intel
from benchlib.runtime.faults import tell, warn_once
from benchlib.runtime.lineage import is_our_command


def apply_environment() -> None:
    given = os.environ.get("BENCHLIB", "")
    mode = given.strip().lower()
    if mode not in ("", "on", "off", "print"):
        warn_once("BENCHLIB", f"BENCHLIB={given!r} is not off, on or print, so it is taken as on")
    if (core := os.environ.get("BENCHLIB_CORE", "")).strip().lower() not in ("", "python"):
        warn_once("BENCHLIB_CORE", f"BENCHLIB_CORE={core!r} is ignored: its one value is python")
    if globs := [g.strip() for g in os.environ.get("BENCHLIB_ONLY", "").split(",") if g.strip()]:
        get_benchmark().enable(globs)
    fall_back_on_intel()  # Also when off, which must not take a program's only driver away.
    if mode == "off":
        get_benchmark().disable()
        return
    prepare()
    output, every = os.environ.get("BENCHLIB_OUTPUT"), os.environ.get("BENCHLIB_EVERY")
    if (mode == "print" or output) and not is_our_command():
        _arm(mode == "print", output, every)


def _arm(table: bool, output: str | None, every: str | None) -> None:
    from benchlib.integrations.ending import ending
    from benchlib.integrations.final_report import FinalReport

    setting = f"BENCHLIB_OUTPUT={output}"
    try:
        report = FinalReport(table, output)
        if output and every:
            setting = f"BENCHLIB_EVERY={every}"
            report.save_every(every)
    except (OSError, BenchlibError) as error:
        tell(f"{setting}: {getattr(error, 'strerror', None) or error}")
        raise SystemExit(2) from None
    ending.add(report)
    start_afresh()  # Loading the report's code is no part of the program's time.
