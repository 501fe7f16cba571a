"""`benchlib what-if`: a saved run's time if some of it were faster."""

from __future__ import annotations

import argparse
import sys
import warnings

from benchlib.analysis.speedups import identify, predict
from benchlib.formats.reading import load
from benchlib.model.errors import BenchlibError
from benchlib.model.units import duration
from benchlib.render.text import emit, visible


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a saved run of one process")
    parser.add_argument(
        "changes",
        nargs="+",
        metavar="NAME=FACTOR",
        help="a kernel, an account, a function, FILE:LINE, upload, download, building, imports or "
        "gc, and its speed-up; inf makes it free. Where a name is several things, write "
        "operation:NAME, account:NAME or function:NAME",
    )


def execute(arguments: argparse.Namespace) -> int:
    snapshot = load(arguments.run)
    factors = {}
    for change in arguments.changes:
        name, _, factor = change.rpartition("=")
        try:
            speed_up = float(factor if name else "")
        except ValueError:
            raise BenchlibError(f"{change}: write a name and a speed-up, as in smooth=2") from None
        if not speed_up > 0:
            raise BenchlibError(f"{change}: a speed-up is a number above 0")
        factors[identify(snapshot, name)] = speed_up

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        elapsed_ns = predict(snapshot, factors)
    now_ns = snapshot.elapsed_ns or 0
    change = f"{elapsed_ns / now_ns - 1:+.0%}"
    lines = [f"The run would take {duration(elapsed_ns)} instead of {duration(now_ns)} ({change})."]
    lines += dict.fromkeys(visible(f"Note: {warning.message}.") for warning in caught)
    emit("\n".join(lines), sys.stdout)
    return 0
