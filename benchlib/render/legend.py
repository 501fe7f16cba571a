"""What the pictures call a run, and the colour that they give to each kernel and transfer."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable

from benchlib.model.account import Operation
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count
from benchlib.render.text import visible

# Okabe and Ito's colours for colour-blind readers, with an indigo for their black, cool to warm.
PALETTE = ("#0072b2", "#009e73", "#56b4e9", "#6b5bb5", "#cc79a7", "#f0e442", "#d55e00", "#e69f00")
GREY = "#98a0ab"
"""For the names that the palette does not reach."""


def colours(operations: Iterable[Operation]) -> dict[str, str]:
    """A colour for each of the costliest names: cool for kernels, warm for the others."""
    left = deque(PALETTE)
    chosen: dict[str, str] = {}
    for operation in sorted(operations, key=lambda op: -op.device_ns):
        if left and operation.coverage.timed and operation.name not in chosen:
            chosen[operation.name] = left.popleft() if operation.kind == "kernel" else left.pop()
    return chosen


def ink(colour: str) -> str:
    """The colour of text that stays legible on this one."""
    return "#ffffff" if colour in ("#0072b2", "#6b5bb5") else "#10141a"


def title(snapshot: Snapshot) -> str:
    """The program, and which of its processes this is."""
    processes = snapshot.processes
    argv = processes[0].argv if processes else ()
    program = visible(os.path.basename(argv[0])) if argv and argv[0] else "run"
    if len(processes) > 1:
        return f"{program}, {count(len(processes), 'process')}"
    if processes and processes[0].rank is not None:
        program += f", rank {processes[0].rank}"
    return (
        f"{program}, {visible(processes[0].name)}" if processes and processes[0].name else program
    )
