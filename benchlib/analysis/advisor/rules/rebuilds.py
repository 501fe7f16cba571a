"""A source is built again, with the same options and for the same device."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

import attrs

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import are_on_several_threads, by_line, lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence
from benchlib.model.sums import grouped
from benchlib.model.units import count

PRECEDENCE = Precedence.SIDE_EFFECT


def suggest(case: Case) -> Iterator[Suggestion]:
    by_name = grouped(case.made("kernel"), attrgetter("name"))
    for programs in by_line(build for build in case.snapshot.builds if build.repeats).values():
        if any(program.may_differ for program in programs):
            continue
        digests = {program.digest for program in programs}
        builds = [b for b in case.timeline.builds if b.repeat and b.program in digests]
        kernels = ", ".join(program.kernels for program in programs if program.kernels)
        times, cost_ns = sum(p.repeats for p in programs), sum(p.repeat_ns for p in programs)
        about = topic.Topic(kernels, times, lines_of(programs), Evidence("compiling"))
        saving = savings.Saving(cost_ns, cures={("build", line) for line in about.lines})
        if builds:
            about = attrs.evolve(topic.of_calls(builds, kernels), count=times)
            saving = savings.without(case, builds, cost_ns)
        what = f"the source of {words.kernels([kernels])}" if kernels else "the same source"
        cause = f"{count(times, 'build')}{about.at} {'repeat' if times > 1 else 'repeats'} "
        cause += f"{len(programs):,} sources" if programs[1:] else what
        change = f"Build each program once{safety.for_each_context(case)}"
        launches = [command for command in case.commands if command.program in digests]
        if are_on_several_threads([*builds, *launches]):  # A kernel holds its arguments.
            change += ", and make its kernels once for each thread"
        elif all(safety.can_be_one(case, by_name.get(name, [])) for name in kernels.split(", ")):
            change += ", and keep its kernels"
        yield Suggestion(about, cause, change, saving, predicted=True)
