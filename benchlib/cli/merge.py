"""`benchlib merge`: the runs of several processes as one file."""

from __future__ import annotations

import argparse

from benchlib.cli.inputs import expanded, load_merged
from benchlib.formats.writing import check_writable, format_of, write


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="saved runs, merged ones too")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to write")


def execute(arguments: argparse.Namespace) -> int:
    check_writable(arguments.output)
    format = format_of(arguments.output) or "json"
    write(load_merged(expanded(arguments.files), format), arguments.output, format)
    return 0
