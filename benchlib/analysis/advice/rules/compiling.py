"""First builds, and what drivers compile at first launches. A few of them are just start-up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

from benchlib.analysis.advice import startup, words
from benchlib.analysis.advice.builds import building_ns, builds_cured, without_builds
from benchlib.analysis.advice.case import Case, Lines, line_of, lines_of
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.model.advice import Evidence
from benchlib.model.source import Source
from benchlib.model.units import count, duration

PRECEDENCE = Precedence.FASTER
LEAST_NS = 50_000_000
MANY_PROGRAMS = 8


def suggest(case: Case) -> Iterator[Suggestion]:
    cost_ns, snapshot = startup.compiling_ns(case), case.snapshot
    if cost_ns < LEAST_NS:
        return
    by_line: Counter[Source | None] = Counter()
    for build in snapshot.builds:
        by_line[line_of(build)] += build.total_ns - build.repeat_ns
    for operation in case.operations:
        by_line[line_of(operation)] += operation.warmup_ns
    lines = Lines(line for line, ns in by_line.most_common() if line and ns)
    builds = [build for build in case.timeline.builds if not build.repeat]
    # What libraries build, pyopencl's algorithms among them, is not the user's to put together.
    own = [b for b in builds if b.within is None or b.within.function.endswith("build")]
    own_ns = building_ns(case, own)
    times = sum(account.builds for account in snapshot.accounts)
    change = "Each build has a fixed cost, so put many kernels into one program, or use fewer"
    if len({build.kernels for build in own}) < len(own) / 2:
        change = "Where they differ only in a value, pass that to the kernel, and build it once"
    yield Suggestion(
        Finding("compiling", "", cost_ns, times, lines.first),
        f"{count(len(own), 'different program')} take {duration(own_ns)} to compile"
        f"{words.at(*lines_of(own))}",
        change if len(own) >= MANY_PROGRAMS else None,
        partial(without_builds, case, own),
        cures=builds_cured(own),
        evidence=Evidence("compiling"),
        sources=lines_of(own),
    )
