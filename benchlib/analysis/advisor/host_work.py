"""The lines whose host work holds the run up, with no other cause. The verdict names them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from benchlib.analysis.advisor import startup, words
from benchlib.analysis.advisor.case import Case
from benchlib.model.calls import Line
from benchlib.model.source import Source
from benchlib.model.sums import grouped

MOST = 3


class HostWork(NamedTuple):
    gain_ns: int
    """If it took no time."""
    name: str
    """A line, or a function whose cost is spread over its lines."""
    sources: list[Source]
    """Empty if only the function is known."""


def costliest(case: Case) -> list[HostWork]:
    """Call it after the ranking, which may explain some lines."""
    candidates = sorted(_candidates(case), key=lambda lines: -sum(n.work_ns for n in lines))
    found = (_priced(case, lines) for lines in candidates[: 2 * MOST] if case.graph)
    return sorted((each for each in found if each.gain_ns >= case.floor_ns), reverse=True)[:MOST]


def _candidates(case: Case) -> Iterator[list[Line]]:
    taken = startup.context_lines(case) | {where for kind, where in case.cured if kind == "host"}
    lines = [line for at, line in case.lines.items() if at not in taken and not _is_ours(line)]
    lines += (n for n in case.snapshot.lines if not n.line and n.file not in ("", n.function))
    lines.sort(key=lambda line: -line.work_ns)
    for (_, function), own in grouped(lines, lambda line: (line.file, line.function)).items():
        work_ns = sum(line.work_ns for line in own)
        if function != "<module>" and max(2 * own[0].work_ns, case.floor_ns) < work_ns:
            yield own
        else:
            yield from ([line] for line in own if line.work_ns >= case.floor_ns)


def _is_ours(line: Line) -> bool:
    """Whether it mostly called benchlib, as for a report."""
    ours = (part for part in line.inside if part.innermost and part.innermost.library == "benchlib")
    return 2 * sum(part.host_ns for part in ours) > line.work_ns


def _priced(case: Case, lines: list[Line]) -> HostWork:
    sources, first = [Source(line.file, line.line) for line in lines if line.line], lines[0]
    name = f"the function {first.function}" if lines[1:] or not sources else words.who(*sources)
    if first.function == "<module>" and not sources:
        name = f"the top level of {os.path.basename(first.file)}"
    replay = case.unobserved.edited(lambda replay: replay.remove_lines(lines))
    return HostWork(replay.gain_ns(), name, sources)
