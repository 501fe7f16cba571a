"""`benchlib export`: saved or imported runs in another format."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from benchlib.cli.inputs import expanded, load_merged
from benchlib.formats import chrome, writing
from benchlib.formats.reading import load
from benchlib.model.errors import BenchlibError
from benchlib.model.redaction import without_source
from benchlib.model.snapshot import Snapshot
from benchlib.render.family import lacks
from benchlib.render.notes import timeline_caveat
from benchlib.render.options import VIEWS, add_no_source
from benchlib.render.text import visible
from benchlib.runtime.portable import writing_to_pipe


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="saved runs, or files of cf4ocl or Futhark"
    )
    parser.add_argument(
        "-o", "--output", default="-", metavar="OUT", help="the file to write (default: stdout)"
    )
    extensions = ", ".join(format.extensions[0] for format in writing.FORMATS.values())
    parser.add_argument(
        "--format", choices=writing.FORMATS, help=f"default: by OUT's extension ({extensions})"
    )
    parser.add_argument(
        "--view", choices=VIEWS, help="of the csv and folded formats (default: tree)"
    )
    add_no_source(parser)
    folded = parser.add_argument_group("the folded format")
    folded.add_argument("--time", choices=("wall", "device"), help="default: wall")
    cf4ocl = parser.add_argument_group("the cf4ocl format", r"TEXT may hold \t, \r and \n.")
    for flag, meaning in (
        ("--separator", "between fields (default: a tab)"),
        ("--newline", "after each line"),
        ("--queue-delimiter", "on both sides of a queue's name"),
        ("--name-delimiter", "on both sides of an event's name"),
    ):
        cf4ocl.add_argument(flag, type=_unescape, metavar="TEXT", help=meaning)
    cf4ocl.add_argument(
        "--zero-start",
        action=argparse.BooleanOptionalAction,
        help="count from the first start (the default), or keep the device's stamps",
    )


def execute(arguments: argparse.Namespace) -> int:
    output, files = arguments.output, expanded(arguments.files)
    format = arguments.format or writing.format_of(output)
    if format is None:
        raise BenchlibError(f"give --format, one of {', '.join(writing.FORMATS)}")
    options = _options(arguments, format)
    if output != "-":
        writing.check_writable(output, files)

    if format == "chrome":
        runs = (_checked(load(file), format, file) for file in files)
        text = chrome.dumps(runs if arguments.source else map(without_source, runs))
    else:
        snapshot = _checked(load_merged(files, format), format, ", ".join(files))
        text = writing.dumps(snapshot, format, arguments.source, **options)
    if output == "-":
        with writing_to_pipe():
            sys.stdout.buffer.write(writing.encode(text))
            sys.stdout.flush()
    else:
        writing.write_text(output, text)
    return 0


def _options(arguments: argparse.Namespace, format: str) -> dict[str, Any]:
    names = {name for details in writing.FORMATS.values() for name in details.options}
    options = {
        name: value for name in sorted(names) if (value := getattr(arguments, name)) is not None
    }
    for name in options.keys() - writing.FORMATS[format].options:
        owners = " or ".join(key for key, each in writing.FORMATS.items() if name in each.options)
        flag = name.replace("_", "-")
        raise BenchlibError(f"--{flag} goes with --format {owners}")
    return options


def _checked(snapshot: Snapshot, format: str, origin: str) -> Snapshot:
    """Refuse a run without a timeline where the format needs one, and point out a cut one."""
    try:
        writing.check_format(snapshot, format)
    except BenchlibError as error:
        raise BenchlibError(f"{origin}: {error}") from None
    if writing.FORMATS[format].needs_timeline:
        cuts = lacks(snapshot) if snapshot.processes[1:] else [timeline_caveat(snapshot)]
        for cut in filter(None, cuts):
            print(f"benchlib: {visible(origin)}: {cut}", file=sys.stderr)
    return snapshot


def _unescape(text: str) -> str:
    return text.replace(r"\t", "\t").replace(r"\r", "\r").replace(r"\n", "\n")
