"""A source is built again, with the same options and for the same device."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.builds import without_builds
from benchlib.analysis.advisor.case import Case, grouped, line_of, lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import count

PRECEDENCE = Precedence.SIDE_EFFECT


def suggest(case: Case) -> Iterator[Suggestion]:
    repeated = (build for build in case.snapshot.builds if build.repeats)
    for line, programs in grouped(repeated, line_of).items():
        digests = {program.digest for program in programs}
        builds = [b for b in case.timeline.builds if b.repeat and b.program in digests]
        lines = lines_of(builds or programs)
        times = sum(program.repeats for program in programs)
        kernels = ", ".join(program.kernels for program in programs if program.kernels)
        what = (
            f"the source of {words.kernels([kernels])}"
            if kernels and not programs[1:]
            else "the same source"
        )
        what = f"{len(programs):,} sources" if programs[1:] else what
        cost_ns = sum(program.repeat_ns for program in programs)
        yield Suggestion(
            Finding("rebuilds", kernels, cost_ns, times, programs[0].source),
            f"{count(times, 'build')}{words.at(*lines)}{words.inside(builds)} "
            f"{'repeat' if times > 1 else 'repeats'} {what}",
            "Build each program once, and keep its kernels",
            partial(without_builds, case, builds) if builds else None,
            "predicted",
            {("builds", each) for each in lines},
            Evidence("compiling", source=line),
            lines,
        )
