"""Folded stacks, for flame graph tools and speedscope: `kernel;step;jacobi 689500000`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Literal

from benchlib.model import paths
from benchlib.model.errors import BenchlibError
from benchlib.model.names import Names
from benchlib.model.snapshot import Snapshot
from benchlib.render.code import OUTSIDE, is_sampled
from benchlib.render.report import check_view
from benchlib.render.text import visible


def dumps(
    snapshot: Snapshot,
    time: Literal["wall", "device"] = "wall",
    view: Literal["tree", "calls", "lines"] = "tree",
) -> str:
    """A line in ns for each account, function or line, or for each kernel and transfer under it."""
    if time not in ("wall", "device"):
        raise BenchlibError(f"the time of folded stacks is 'wall' or 'device', not {time!r}")
    check_view(view)
    stacks: list[tuple[list[str], int | None]] = []
    for names, wall_ns, operations in _stacks(snapshot, view):
        if time == "wall":
            stacks.append((names, wall_ns))
        else:
            stacks += [([*names, op.name], op.device_ns) for op in operations]

    lines = [f"{';'.join(map(_frame, names))} {ns}\n" for names, ns in stacks if ns]
    if not lines:
        other = time == "wall" and snapshot.coverage.timed
        remedy = "; ask for its device time (--time device, or time='device')" if other else ""
        raise BenchlibError(f"cannot fold the stacks of this run: it has no {time} time{remedy}")
    return "".join(lines)


def _stacks(snapshot: Snapshot, view: str) -> Iterator[tuple[list[str], int | None, Any]]:
    """Each stack's names, wall time and operations. If sampled, `(unbilled)` has its functions."""
    if view == "lines":
        for line in snapshot.lines:
            where = [f"{line.file}:{line.line}"] if line.line else []
            names = [line.function or OUTSIDE, *where]
            yield names, line.wall_ns, line.operations
        return
    expanded = view == "calls" or is_sampled(snapshot)
    for account in snapshot.accounts if view == "tree" else ():
        if account.path or not expanded:
            yield paths.split(paths.label(account.path)), account.self_ns, account.operations
    functions = Names(snapshot)
    for call in snapshot.calls if expanded else ():
        if view == "calls":
            yield list(functions.path(call) or [OUTSIDE]), call.wall_ns, call.operations
        elif not call.account:
            yield [paths.ROOT_LABEL, *functions.path(call)], call.wall_ns, call.operations


def _frame(name: str) -> str:
    """The format has no escapes, so look-alikes stand in for what it would misread.

    A semicolon would split the frame, and flamegraph.pl takes a last word that is a number
    for a second count.
    """
    return re.sub(r" (?=[\d.]+ *$)", "␣", visible(name)).replace(";", "\N{FULLWIDTH SEMICOLON}")
