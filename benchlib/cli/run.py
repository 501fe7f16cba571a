"""`benchlib run`: a program under capture, and otherwise just as under `python`."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType

from benchlib.cli import program, table_options
from benchlib.cli.billing import Billing
from benchlib.model.errors import BenchlibError
from benchlib.opencl.profiling import capture_when_imported
from benchlib.record.environment import final_report

SIGNAL_TIMEOUT_S = 1.0
"""How long a program that was told to stop still waits for its commands."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "benchlib run [options] (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="also save the run; the extension picks the format"
    )
    parser.add_argument(
        "--bill",
        action="append",
        default=[],
        metavar="MODULE.FUNCTION",
        help="make accounts of these functions; repeatable, with globs",
    )
    parser.add_argument("--cpu", action="store_true", help="also measure CPU time")
    parser.add_argument("--memory", action="store_true", help="also measure device memory")
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does"
    )
    parser.add_argument("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    table_options.add(parser)


def execute(arguments: argparse.Namespace) -> Callable[[], None]:
    """Returns the running of the program, whose errors are not the command line's to report."""
    is_module = arguments.module is not None
    words = [*(arguments.module or ()), *arguments.script]
    if not is_module and words[:1] == ["--"]:
        del words[0]
    if not words:
        raise BenchlibError("run needs a script, or -m and a module")
    billing = Billing(arguments.bill)
    if arguments.output is not None:
        final_report.save_to(arguments.output)
    main = program.module(words) if is_module else program.script(words)

    benchmark = final_report.benchmark
    if benchmark.enabled:
        final_report.table = table_options.chosen(arguments)
        final_report.arm()
        _report_on_sigterm()
        capture_when_imported()
        billing.start(main)
        benchmark.reset(cpu=arguments.cpu, memory=arguments.memory)
    return lambda: program.run(main)


def _report_on_sigterm() -> None:
    """The program still dies of the signal, and runs none of its own clean-up, as under python."""
    pid = os.getpid()

    def handler(number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_DFL)
        try:
            if os.getpid() == pid:
                final_report.make(timeout=SIGNAL_TIMEOUT_S)
        finally:
            signal.raise_signal(number)

    def restore_in_child() -> None:
        if signal.getsignal(signal.SIGTERM) is handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, handler)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=restore_in_child)
