"""The options of a report, and their flags for the command line and the cell magic."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any

NAMES = ("view", "sort", "depth", "threshold", "stats", "sources", "advice", "width", "color")
VIEWS = ("tree", "calls", "lines")


def check_names(given: Iterable[str]) -> None:
    for name in given:
        if name not in NAMES:
            raise TypeError(f"print() has no option {name!r}. It has {', '.join(NAMES)}.")


def add_view(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--view", choices=VIEWS, help="the tree (the default), all calls or all lines"
    )


def add(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the table")
    group.add_argument(
        "--sort",
        choices=("time", "wall", "self", "device", "calls", "name"),
        help="order of accounts (default: time, the larger of wall and device)",
    )
    group.add_argument("--depth", type=_positive, metavar="N", help="levels of accounts to show")
    group.add_argument(
        "--threshold",
        type=_percentage,
        metavar="PERCENT",
        help="hide rows under this share of both wall and device time",
    )
    group.add_argument("--stats", action="store_true", help="add statistics for each call")
    group.add_argument("--sources", action="store_true", help="add the line behind each row")
    group.add_argument("--no-advice", action="store_true", help="show the tables alone")
    group.add_argument("--width", type=_positive, metavar="COLUMNS", help="default: the terminal's")


def add_no_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-source",
        dest="source",
        action="store_false",
        help="leave the program's code, arguments and messages out of every file",
    )


def chosen(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name in NAMES if (value := getattr(arguments, name, None))}
    return given | ({"advice": False} if arguments.no_advice else {})


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _percentage(text: str) -> float:
    try:
        if 0 <= (value := float(text.removesuffix("%"))) <= 100:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 0 to 100")
