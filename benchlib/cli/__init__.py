"""The `benchlib` command. Each subcommand is a module with `configure` and `execute`."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from benchlib.model import VERSION
from benchlib.model.errors import BenchlibError

_COMMANDS = {
    "run": "profile a Python program without editing it",
    "show": "print saved runs",
    "export": "write saved runs in another format",
    "merge": "combine the runs of several processes",
    "diff": "compare two runs",
    "what-if": "predict a run's time if some of it were faster",
    "explain": "bill a program's costliest kernels to their lines, and say why they are slow",
    "tune": "make a program's costliest kernels faster, by experiment",
    "replay": "time an edited kernel against the launch that tune captured",
    "devices": "list the OpenCL devices, and try each one out",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(
        prog="benchlib", description="Where a PyOpenCL program's wall and device time go."
    )
    parser.add_argument("--version", action="version", version=f"benchlib {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:
            module = import_module(f"benchlib.cli.{name.replace('-', '_')}")
            module.configure(command)
            command.set_defaults(execute=module.execute)
    arguments = parser.parse_args(words or ["--help"])
    warnings.formatwarning = lambda message, *_: f"{message}\n"

    try:
        status: int = arguments.execute(arguments)
    except BrokenPipeError:
        discard_stdout()
        return 0
    except (BenchlibError, OSError) as error:
        from benchlib.render.text import visible

        named = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[union-attr]
        print(f"benchlib: {visible(cause)}", file=sys.stderr)
        return 2
    return status - (1 << 32) if status >= 1 << 31 else status  # Windows' must fit a C long.


def discard_stdout() -> None:
    """The reader has gone, as `head` does. Python would complain again when it flushes."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
