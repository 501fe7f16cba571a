"""Folded stacks, for flame graph tools and speedscope: `kernel;step;jacobi 689500000`."""

from __future__ import annotations

import re
from typing import Literal

from benchlib.model import paths
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.render.text import visible


def dumps(snapshot: Snapshot, time: Literal["wall", "device"] = "wall") -> str:
    """A line in ns for each account's self time, or for each kernel and transfer under it."""
    if time not in ("wall", "device"):
        raise BenchlibError(f"the time of folded stacks is 'wall' or 'device', not {time!r}")
    stacks: list[tuple[list[str], int | None]] = []
    for account in snapshot.accounts:
        names = paths.split(paths.label(account.path))
        if time == "wall":
            stacks.append((names, account.self_ns))
        else:
            stacks += [([*names, op.name], op.device_ns) for op in account.operations]

    lines = [f"{';'.join(map(_frame, names))} {ns}\n" for names, ns in stacks if ns]
    if not lines:
        other = time == "wall" and snapshot.coverage.timed
        remedy = "; ask for its device time (--time device, or time='device')" if other else ""
        raise BenchlibError(f"cannot fold the stacks of this run: it has no {time} time{remedy}")
    return "".join(lines)


def _frame(name: str) -> str:
    """The format has no escapes, so look-alikes stand in for what it would misread.

    A semicolon would split the frame, and flamegraph.pl takes a last word that is a number
    for a second count.
    """
    return re.sub(r" (?=[\d.]+ *$)", "␣", visible(name)).replace(";", "\N{FULLWIDTH SEMICOLON}")
