"""One kernel is built from many sources that differ only in their numbers."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.source import whole_line
from benchlib.model.sums import grouped

PRECEDENCE = Precedence.NEEDLESS
LEAST_SOURCES = 3


def suggest(case: Case) -> Iterator[Suggestion]:
    known = (build for build in case.timeline.builds if build.template)
    alike = grouped(known, lambda build: build.template).values()
    families = (same for same in alike if len({build.program for build in same}) >= LEAST_SOURCES)
    for line, own in grouped(families, lambda same: whole_line(same[-1].source)).items():
        builds = [build for same in own for build in same[1:]]
        sources = len({build.program for same in own for build in same})
        about = topic.of_calls(builds, words.kernels(s[0].kernels for s in own) or "a program")
        yield Suggestion(
            about,
            f"{words.who(line)} builds {about.subject} from {sources:,} sources that differ only "
            f"in their numbers{about.inside}",
            f"If they size no array or group and reach no header's #if, and {safety.LAST_BITS}, "
            "pass those values as arguments of the types that they have, and build it "
            f"once{safety.for_each_context(case)}",
            savings.without(case, builds),
            predicted=True,
        )
