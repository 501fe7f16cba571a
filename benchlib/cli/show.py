"""`benchlib show`: a view of saved or imported runs."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from benchlib.cli.follow import follow
from benchlib.cli.inputs import expanded, load_merged
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.peers import agda, aparapi, cf4ocl, oxicuda
from benchlib.peers.cf4ocl import aggregates, overlaps
from benchlib.peers.oxicuda import profile_summary
from benchlib.render import notes, table
from benchlib.render import options as table_options
from benchlib.render.options import VIEWS
from benchlib.render.sheet import Sheet
from benchlib.render.text import emit


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="saved runs, or files of cf4ocl or Futhark"
    )
    parser.add_argument(
        "--view",
        choices=(*VIEWS, "agda", "queues", "summary", "launches"),
        default="tree",
        help="the account tree (the default), all calls, all lines, Agda's table, "
        "cf4ocl's summary with overlaps, oxicuda's summary, or Aparapi's stages of kernel launches",
    )
    parser.add_argument(
        "--follow", action="store_true", help="redraw as a running job saves the files"
    )
    table_options.add(parser)
    group = parser.add_argument_group("the queues view")
    for name, figure in (("aggregates", "time"), ("overlaps", "duration")):
        group.add_argument(
            f"--sort-{name}",
            choices=(figure, f"{figure}-asc", "name", "name-desc"),
            help=f"the order of the {name} (default: {figure}, the longest first)",
        )


def execute(arguments: argparse.Namespace) -> int:
    view, options = arguments.view, table_options.chosen(arguments)
    if view != "queues" and (arguments.sort_aggregates or arguments.sort_overlaps):
        raise BenchlibError("--sort-aggregates and --sort-overlaps go with --view queues")
    if view not in VIEWS and (misplaced := sorted(options.keys() - {"view", "width"})):
        flag = "no-advice" if misplaced[0] == "advice" else misplaced[0]
        raise BenchlibError(f"--{flag} goes with --view tree")
    if arguments.follow:
        if view not in VIEWS:
            raise BenchlibError(f"--follow goes with --view {', '.join(VIEWS)}")
        follow(arguments.files, options.pop("width", None), options)
        return 0
    snapshot = load_merged(expanded(arguments.files))
    if view in VIEWS:
        table.show(snapshot, sys.stdout, **options)
        return 0

    sheet = Sheet.suiting(sys.stdout, options.get("width"))
    lines = _view(snapshot, arguments, sheet)
    if caveats := _caveats(snapshot, view):
        lines += ["", *(line for caveat in caveats for line in sheet.sentence(caveat))]
    emit("\n".join(lines), sys.stdout)
    return 0


def _view(snapshot: Snapshot, arguments: argparse.Namespace, sheet: Sheet) -> list[str]:
    if arguments.view == "agda":
        return agda.view(snapshot, sheet)
    if arguments.view == "launches":
        return aparapi.view(snapshot, sheet)
    if arguments.view == "summary":
        return oxicuda.view(profile_summary(snapshot), sheet)
    return cf4ocl.view(
        snapshot,
        aggregates(snapshot, **_order(arguments.sort_aggregates)).values(),
        overlaps(snapshot, **_order(arguments.sort_overlaps)),
        sheet,
    )


def _order(choice: str | None) -> dict[str, Any]:
    if choice is None:
        return {}
    by, _, direction = choice.partition("-")
    return {"by": by, "descending": direction == "desc" if direction else None}


def _caveats(snapshot: Snapshot, view: str) -> list[str]:
    if view == "agda":  # Wall time alone, which nothing cuts.
        return []
    cut = notes.timeline_caveat(snapshot) if view == "launches" else None
    return [*notes.caveats(snapshot), *([cut] if cut else [])]
