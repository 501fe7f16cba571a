"""`benchlib run`: starts a program as `python` would, and reports on it once it has ended."""

from __future__ import annotations

import argparse
import gc
import os
import subprocess
import sys
from functools import cache
from typing import TYPE_CHECKING

from benchlib.api import get_benchmark
from benchlib.cli import program
from benchlib.cli.family import TAP, Family, Orders
from benchlib.cli.supervisor import end_with, supervise
from benchlib.intercept.attach import has_gil
from benchlib.model.errors import BenchlibError
from benchlib.render import options
from benchlib.runtime.faults import tell

if TYPE_CHECKING:
    from benchlib.cli.report import Report
    from benchlib.integrations.outputs import Output

_OWN_SETTINGS = ("BENCHLIB", "BENCHLIB_OUTPUT", "BENCHLIB_EVERY")
"""The program would report for itself if it saw these."""


def configure(parser: argparse.ArgumentParser) -> None:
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
    program.configure(parser)
    options.add(parser)


def execute(arguments: argparse.Namespace) -> int:
    flag, words = program.chosen(arguments)
    outputs, every_s = _outputs(arguments, words)
    main = program.find(flag, words)
    if arguments.bill:
        from benchlib.cli.billing import with_main_billed

        main = with_main_billed(main, arguments.bill)
    command = [*_interpreter_flags(), *main.words]

    if not get_benchmark().enabled:
        if arguments.output:
            tell(f"BENCHLIB is off, so nothing will be saved to {' or '.join(arguments.output)}")
        return end_with(supervise(command, os.environ, lambda _: None, lambda _, s: s, ()))
    if not has_gil():
        raise BenchlibError("nothing can be recorded without the GIL. Set PYTHON_GIL=1.")

    recording = {
        "cpu": arguments.cpu,
        "memory": arguments.memory,
        "sample": not arguments.no_sample,
    }
    orders = Orders(
        main.name,
        main.folder,
        main.package,
        arguments.bill,
        recording,
        every_s,
        id=os.urandom(8).hex(),
        command=words,
        started_in=os.getcwd(),
        own_files=[output.template for output in outputs if output.is_per_process],
        source=arguments.source,
    )
    family = Family.create(orders)
    for output in outputs:
        output.claim()

    @cache
    def report() -> Report:
        """Its code loads while the program starts."""
        from benchlib.cli.report import Report

        return Report(family, outputs, None if TAP in os.environ else options.chosen(arguments))

    inherited = {name: value for name, value in os.environ.items() if name not in _OWN_SETTINGS}
    status = supervise(
        command,
        family.environment(inherited),
        started=lambda pid: report().started(pid),
        finish=lambda pid, status: report().finish(pid, status),
        needed=[output.descriptor for output in outputs if output.descriptor is not None],
    )
    gc.freeze()  # Or Python would search all of the run for cycles as it exits.
    return end_with(status)


def _outputs(arguments: argparse.Namespace, words: list[str]) -> tuple[list[Output], float | None]:
    """They, and the seconds between their checkpoints."""
    templates = arguments.output or list(filter(None, [os.environ.get("BENCHLIB_OUTPUT")]))
    every = arguments.every or (templates and os.environ.get("BENCHLIB_EVERY"))
    if not (templates or every):
        return [], None
    from benchlib.integrations.outputs import Output, checkpoint_interval

    outputs = [Output(template, source=arguments.source) for template in templates]
    for output in outputs:
        output.check(words)
    return outputs, checkpoint_interval(every, outputs) if every else None


def _interpreter_flags() -> list[str]:
    """Those of our own Python, but for the ones that would keep benchlib out of the program."""
    flags: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    unbuffered = ["-u"] if getattr(sys.stdout, "write_through", False) else []
    return [*unbuffered, *(flag for flag in flags if flag not in ("-I", "-E", "-S"))]
