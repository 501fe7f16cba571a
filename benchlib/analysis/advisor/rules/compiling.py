"""The program builds many different programs. A few builds are just start-up."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import savings, topic
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.units import duration

PRECEDENCE = Precedence.FASTER
LEAST_NS = 50_000_000
MANY_PROGRAMS = 8


def suggest(case: Case) -> Iterator[Suggestion]:
    first = (build for build in case.timeline.builds if not build.repeat)
    # What libraries build, pyopencl's algorithms among them, is not the user's to put together.
    builds = [b for b in first if b.within is None or b.within.function.endswith("build")]
    if (
        len(builds) >= MANY_PROGRAMS
        and (saving := savings.without(case, builds)).cost_ns >= LEAST_NS
    ):
        about, took = topic.of_calls(builds, ""), duration(saving.cost_ns)
        cause = f"{len(builds):,} different programs take {took} to compile{about.at}"
        change = "Each build has a fixed cost, so put many kernels into one program, or use fewer"
        if len({build.kernels for build in builds}) < len(builds) / 2:
            change = "Where they differ only in a value, pass that to the kernel, and build it once"
        yield Suggestion(about, cause, change, saving)
