"""`benchlib run`: a program under capture, and otherwise just as under `python`."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from benchlib.cli import program, table_options
from benchlib.cli.billing import Billing
from benchlib.cli.sigterm import report_on_sigterm
from benchlib.model.errors import BenchlibError
from benchlib.opencl.profiling import capture_when_imported
from benchlib.record.environment import final_report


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
        final_report.save_to(arguments.output, words)
    main = program.module(words) if is_module else program.script(words)

    benchmark = final_report.benchmark
    if benchmark.enabled:
        final_report.table = table_options.chosen(arguments)
        final_report.arm()
        report_on_sigterm()
        capture_when_imported()
        billing.start(main)
        benchmark.reset(cpu=arguments.cpu, memory=arguments.memory)
    return lambda: program.run(main)
