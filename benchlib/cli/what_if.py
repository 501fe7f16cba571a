"""`benchlib what-if`: a saved run's time if some of it were faster."""

from __future__ import annotations

import argparse
import sys
import warnings

from benchlib.analysis.critical_path.replay import operation_names, unknown, what_if
from benchlib.formats.reading import load
from benchlib.model import paths
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.render.text import emit
from benchlib.render.units import duration


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a saved run of one process")
    parser.add_argument(
        "changes",
        nargs="+",
        metavar="NAME=FACTOR",
        help="a kernel, a transfer or an account, and its speed-up; inf makes it free. "
        "Where a name is both, write operation:NAME or account:NAME",
    )


def execute(arguments: argparse.Namespace) -> int:
    snapshot = load(arguments.run)
    factors: dict[str, dict[str, float]] = {"operation": {}, "account": {}}
    for change in arguments.changes:
        name, _, factor = change.rpartition("=")
        try:
            speed_up = float(factor if name else "")
        except ValueError:
            raise BenchlibError(f"{change}: write a name and a speed-up, as in smooth=2") from None
        kind, name = _identify(snapshot, name.replace("->", "→"))
        factors[kind][name] = speed_up

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        elapsed_ns = what_if(snapshot, factors["operation"], factors["account"])
    now_ns = snapshot.elapsed_ns or 0
    change = f"{elapsed_ns / now_ns - 1:+.0%}"
    lines = [f"The run would take {duration(elapsed_ns)} instead of {duration(now_ns)} ({change})."]
    emit("\n".join([*lines, *(f"Note: {warning.message}." for warning in caught)]), sys.stdout)
    return 0


def _identify(snapshot: Snapshot, name: str) -> tuple[str, str]:
    kind, colon, rest = name.partition(":")
    if colon and kind in ("operation", "account"):
        return kind, rest
    operations, account = operation_names(snapshot), "" if name == paths.ROOT_LABEL else name
    if name in operations and account in snapshot:
        raise BenchlibError(f"{name} is ambiguous: write operation:{name} or account:{name}")
    if name not in operations and account not in snapshot:
        raise unknown("kernel, transfer or account", name, {*operations, *snapshot})
    return ("operation", name) if name in operations else ("account", account)
