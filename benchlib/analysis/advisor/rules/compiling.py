"""The program builds many different programs. A few builds are just start-up."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.builds import building_ns, builds_cured, without_builds
from benchlib.analysis.advisor.case import Case, lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import count, duration

PRECEDENCE = Precedence.FASTER
LEAST_NS = 50_000_000
MANY_PROGRAMS = 8


def suggest(case: Case) -> Iterator[Suggestion]:
    first = (build for build in case.timeline.builds if not build.repeat)
    # What libraries build, pyopencl's algorithms among them, is not the user's to put together.
    builds = [b for b in first if b.within is None or b.within.function.endswith("build")]
    if len(builds) < MANY_PROGRAMS or (cost_ns := building_ns(case, builds)) < LEAST_NS:
        return
    lines = lines_of(builds)
    change = "Each build has a fixed cost, so put many kernels into one program, or use fewer"
    if len({build.kernels for build in builds}) < len(builds) / 2:
        change = "Where they differ only in a value, pass that to the kernel, and build it once"
    yield Suggestion(
        Finding("compiling", "", cost_ns, len(builds), lines.first),
        f"{count(len(builds), 'different program')} take {duration(cost_ns)} to compile"
        f"{words.at(*lines)}",
        change,
        partial(without_builds, case, builds),
        cures=builds_cured(builds),
        evidence=Evidence("compiling"),
        sources=lines,
    )
