"""Contexts or queues are made again and again."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

import attrs

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.source import whole_line
from benchlib.model.sums import grouped
from benchlib.model.timeline import ObjectCall
from benchlib.model.units import count

PRECEDENCE = Precedence.ROOT_CAUSE
LEAST_CONTEXTS, LEAST_QUEUES = 3, 10
"""A program may well want a few queues."""


def suggest(case: Case) -> Iterator[Suggestion]:
    contexts = _again(case.made("context"), LEAST_CONTEXTS)
    if not (made := contexts + _again(case.made("queue"), LEAST_QUEUES)):
        return
    # A program belongs to its context, so each new context has to build it again.
    since_ns = contexts[0].start_ns if contexts else case.snapshot.elapsed_ns or 0
    builds = [b for b in case.timeline.builds if b.repeat and b.start_ns > since_ns]
    differing = {build.digest for build in case.snapshot.builds if build.may_differ}
    builds = [build for build in builds if build.program not in differing]
    rebuilt = {name for build in builds for name in build.kernels.split(", ")}
    kernels = [k for k in case.made("kernel") if k.name in rebuilt and k.start_ns > since_ns]

    about, numbers = topic.of_calls(made), Counter(call.kind for call in made)
    things = words.listed(count(number, f"more {kind}") for kind, number in numbers.items())
    forced = f", which makes for {count(len(builds), 'more build')}" if builds else ""
    shared = "kernels" if len({call.track.thread for call in made}) == 1 else "programs"
    once = "once" if contexts else f"once{safety.for_each_context(case)}"
    edit = f"the {words.listed([*numbers, *[shared] * bool(builds)])} {once}, and pass them on"
    yield Suggestion(
        attrs.evolve(about, lines=[*lines_of(contexts), *about.lines, *lines_of(builds)]),
        f"{things} are made for the same device{about.at}{forced}",
        _change(case, edit),
        savings.without(case, [*made, *builds, *kernels, *_outliving(case, contexts)]),
    )


def _change(case: Case, edit: str) -> str:
    """A queue's `with` block ends in a wait. And on a queue that is shared, a command that waits
    for a user event holds back all later ones, which the setting of that event may wait for."""
    callers = (wait.within.function for wait in case.bare_waits if wait.within)
    if any(function.endswith("command_queue_exit") for function in callers):
        edit += ", with a finish() where a queue's `with` block ended"
    if any(call.after_unseen for call in (*case.commands, *case.timeline.markers)):
        return f"If no command waits for a user event, make {edit}"
    return f"Make {edit}"


def _outliving(case: Case, contexts: list[ObjectCall]) -> Iterator[ObjectCall]:
    """The releases of buffers and queues after that of their context.

    A driver takes a context down in the release of the last object that was made in it.
    """
    spans = [(c.start_ns, end.start_ns) for c in contexts if (end := case.release_of(c))]
    for made in (*case.made("buffer"), *case.made("queue")):
        end, at = case.release_of(made), bisect_right(spans, (made.start_ns,))
        if end and at and made.start_ns < spans[at - 1][1] < end.start_ns:
            yield end


def _again(made: list[ObjectCall], least: int) -> list[ObjectCall]:
    """The objects that a line made again for the same device, if it made many."""
    alike = grouped(made, lambda call: (whole_line(call.source), call.device))
    return [call for same in alike.values() if len(same) >= least for call in same[1:]]
