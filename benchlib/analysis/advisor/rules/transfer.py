"""Costly copies, which no other rule explains."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, command_costs, grouped, line_of, lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence, Finding
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.timeline import Command
from benchlib.model.units import duration, scaled

PRECEDENCE = Precedence.UNEXPLAINED


def suggest(case: Case) -> Iterator[Suggestion]:
    for name, commands in case.by_name.items():
        if commands[0].kind in ("transfer", "memory"):
            copies = case.uncured(commands)
            cost_ns = sum(copy.duration_ns for copy in copies)
            by_line = grouped(copies, line_of).values()
            costly_lines = (
                own for own in by_line if 20 * sum(c.duration_ns for c in own) >= cost_ns
            )
            costly = [copy for own in costly_lines for copy in own]
            if costly and cost_ns:
                yield _suggestion(case, name, sorted(costly, key=lambda copy: -copy.duration_ns))


def _suggestion(case: Case, name: str, copies: list[Command]) -> Suggestion:
    """The waits for them stay, since the program needs their data."""
    lines, cost_ns = lines_of(copies), sum(copy.duration_ns for copy in copies)
    nbytes = sum(copy.nbytes or 0 for copy in copies)
    moved = f" for {scaled(nbytes, 'B')}" if nbytes else ""
    if name not in (UPLOAD, DOWNLOAD):
        change = "Do it less often, or to fewer bytes"
    elif case.on_gpu:
        change = "Copy fewer bytes, or through a mapped ALLOC_HOST_PTR buffer, which is pinned"
    else:
        change = "Copy fewer bytes, or map the buffer with cl.enqueue_map_buffer"
    return Suggestion(
        Finding("transfer", name, cost_ns, len(copies), lines.first),
        f"{words.copies(len(copies), {name})}{words.at(*lines)}{words.inside(copies)} "
        f"{'take' if copies[1:] else 'takes'} {duration(cost_ns)}{moved}",
        change,
        lambda replay: replay.run_faster(copies),
        cures=command_costs(copies),
        evidence=Evidence("command", name, source=lines.sole),
        sources=lines,
    )
