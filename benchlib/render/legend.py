"""What the pictures call a run."""

from __future__ import annotations

import os

from benchlib.analysis.compare.kinship import in_order
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count
from benchlib.render.text import visible


def bound_label(bound: str) -> str:
    return "MPI" if bound == "ranks" else bound


def title(snapshot: Snapshot) -> str:
    """The program, and which of its processes this is."""
    processes = in_order(snapshot.processes)
    argv = processes[0].argv if processes else ()
    program = visible(os.path.basename(argv[0])) if argv and argv[0] else "run"
    if len(processes) > 1:
        return f"{program}, {count(len(processes), 'process')}"
    if processes and processes[0].rank is not None:
        program += f", rank {processes[0].rank}"
    return (
        f"{program}, {visible(processes[0].name)}" if processes and processes[0].name else program
    )
