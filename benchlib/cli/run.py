"""`benchlib run`: a program under capture, and otherwise just as under `python`."""

from __future__ import annotations

import argparse
import atexit
import os
from collections.abc import Callable

from benchlib.cli import program
from benchlib.cli.billing import Billing
from benchlib.cli.job import Job
from benchlib.integrations.final_report import final_report, new_run, seconds
from benchlib.model.errors import BenchlibError
from benchlib.render import options
from benchlib.runtime.faults import tell


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "benchlib run [options] (SCRIPT | COMMAND | -m MODULE | -c CODE) [ARGS ...]"
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="also save the run; repeatable, and the extension picks the format",
    )
    parser.add_argument("--every", metavar="SECONDS", help="save the run so far at this interval")
    parser.add_argument(
        "--bill",
        action="append",
        default=[],
        metavar="MODULE.FUNCTION",
        help="make accounts of these functions; repeatable, with globs",
    )
    parser.add_argument("--cpu", action="store_true", help="also measure CPU time")
    parser.add_argument("--memory", action="store_true", help="also measure device memory")
    parser.add_argument("--no-sample", action="store_true", help="do not sample host time")
    options.add_no_source(parser)
    options.add_view(parser)
    for flag, name, meaning in (("-m", "module", "a module"), ("-c", "code", "a string")):
        parser.add_argument(
            flag, dest=name, nargs=argparse.REMAINDER, help=f"run {meaning}, as python {flag} does"
        )
    parser.add_argument("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options.add(parser)


def execute(arguments: argparse.Namespace) -> Callable[[], None]:
    """Returns the running of the program, whose errors are not the command line's to report."""
    words = [*(arguments.module or arguments.code or ()), *arguments.script]
    load = program.script
    if arguments.module is not None or arguments.code is not None:
        load = program.code if arguments.module is None else program.module
    elif words[:1] == ["--"]:
        del words[0]
    if not words:
        raise BenchlibError("run needs a script, a command, -m and a module, or -c and code")
    billing = Billing(arguments.bill)
    if arguments.output:
        final_report.save_to(arguments.output, words)
    if every := arguments.every or (final_report.outputs and os.environ.get("BENCHLIB_EVERY")):
        final_report.save_every(seconds(every))
    main = load(words)

    if final_report.benchmark.enabled:
        job = Job(
            main.name,
            main.path,
            main.package,
            arguments.bill,
            {"cpu": arguments.cpu, "memory": arguments.memory, "sample": not arguments.no_sample},
            options.chosen(arguments),
            [output.template for output in final_report.outputs],
            arguments.source is None,
            final_report.every_s,
            os.getcwd(),
            new_run(words),
        )
        main.prepare = job.lead(billing)
        atexit.register(billing.report_unmatched, os.getpid())
    elif arguments.output:
        tell(f"BENCHLIB is off, so nothing will be saved to {' or '.join(arguments.output)}")
    return lambda: _run(main)


def _run(main: program.Program) -> None:
    try:
        program.run(main, on_start=final_report.benchmark.reset)  # Without our own set-up.
        final_report.ended = "exit"
    except SystemExit as leaving:
        status = int(leaving.code if isinstance(leaving.code, int) else leaving.code is not None)
        final_report.ended = f"exit status {status}" if status else "exit"
        raise
    except BaseException as error:
        final_report.ended = type(error).__name__
        raise
