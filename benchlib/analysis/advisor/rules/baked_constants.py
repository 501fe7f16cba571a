"""One kernel is built from many sources that differ only in their numbers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.builds import building_ns, builds_cured, without_builds
from benchlib.analysis.advisor.case import Case, grouped, host_costs, line_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence, Finding

PRECEDENCE = Precedence.NEEDLESS
LEAST_SOURCES = 3


def suggest(case: Case) -> Iterator[Suggestion]:
    known = (build for build in case.timeline.builds if build.template)
    families = [
        same
        for same in grouped(known, lambda build: build.template).values()
        if len({build.program for build in same}) >= LEAST_SOURCES
    ]
    for line, own in grouped(families, lambda same: line_of(same[-1])).items():
        builds = [build for same in own for build in same[1:]]
        sources = len({build.program for same in own for build in same})
        kernels = words.kernels(same[0].kernels for same in own) or "a program"
        yield Suggestion(
            Finding("baked constants", kernels, building_ns(case, builds), len(builds), line),
            f"{words.who(line)} builds {kernels} from {sources:,} sources that differ only in "
            f"their numbers{words.inside(builds)}",
            "Pass those values as arguments, unless they size arrays or groups, and build it once",
            partial(without_builds, case, builds),
            "predicted",
            builds_cured(builds) | host_costs(builds),
            Evidence("compiling", source=line),
        )
