"""`benchlib diff`: compare two runs, and fail on a real slowdown."""

from __future__ import annotations

import argparse
import contextlib
import math
import sys

from benchlib.analysis.compare.diff import diff
from benchlib.cli import discard_stdout
from benchlib.formats import writing
from benchlib.formats.reading import load
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.render.diff import diff_table
from benchlib.render.options import add_no_source
from benchlib.render.sheet import Sheet
from benchlib.render.text import emit


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the saved run to compare with")
    parser.add_argument("new", metavar="NEW", help="the saved run to judge")
    parser.add_argument(
        "--fail-over",
        type=_percent,
        metavar="PERCENT",
        help="exit with status 1 if a wall or device time grew by more than this, beyond noise",
    )
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="also write an HTML page of both runs"
    )
    add_no_source(parser)


def execute(arguments: argparse.Namespace) -> int:
    percent, output = arguments.fail_over, arguments.output
    if output:
        if writing.format_of(output) != "html":
            raise BenchlibError(f"{output}: a comparison is a page, so its name ends in .html")
        writing.check_writable(output, (arguments.old, arguments.new))
    old, new = (_load(path, gated=percent is not None) for path in (arguments.old, arguments.new))
    changes = diff(old, new)
    try:
        emit(diff_table(changes, percent, Sheet.suiting(sys.stdout)), sys.stdout)
    except BrokenPipeError:  # The verdict stands, also if `head` has stopped reading.
        discard_stdout()
    if output:
        from benchlib.render.html.change import page

        writing.write_text(output, page(old, new, changes, percent, arguments.source))
    return 1 if percent is not None and changes.slowdowns(percent) else 0


def _load(path: str, *, gated: bool) -> Snapshot:
    snapshot = load(path)
    if gated and not snapshot.processes:
        raise BenchlibError(f"{path}: benchlib was off in this run, so there is nothing to judge")
    return snapshot


def _percent(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (percent := float(text.removesuffix("%"))) < math.inf:
            return percent
    raise argparse.ArgumentTypeError(f"a percentage is a number, 0 or more, not {text!r}")
