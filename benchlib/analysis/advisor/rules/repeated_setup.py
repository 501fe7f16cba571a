"""Contexts or queues are made again and again."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.builds import building_ns, builds_cured, without_builds
from benchlib.analysis.advisor.case import Case, Lines, grouped, line_of, lines_of
from benchlib.analysis.advisor.objects import Life, calls_ns, lives, objects_cured, without_objects
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import count

PRECEDENCE = Precedence.ROOT_CAUSE
LEAST = {"context": 3, "queue": 10}
"""A program may well want a few queues."""


def suggest(case: Case) -> Iterator[Suggestion]:
    contexts, queues = _again(case, "context"), _again(case, "queue")
    objects = contexts + queues
    if not objects:
        return
    # A program belongs to its context, so each new context has to build it again.
    since_ns = contexts[0].made.start_ns if contexts else case.snapshot.elapsed_ns or 0
    builds = [b for b in case.timeline.builds if b.repeat and b.start_ns > since_ns]
    rebuilt = {name for build in builds for name in build.kernels.split(", ")}
    kernels = [k for k in lives(case, "kernel") if k.made.name in rebuilt]
    kernels = [k for k in kernels if k.made.start_ns > since_ns]

    made = [life.made for life in objects]
    lines = Lines(lines_of(o.made for o in contexts) + lines_of(o.made for o in queues))
    numbers = Counter(call.kind for call in made)
    things = words.listed(count(number, f"more {kind}") for kind, number in numbers.items())
    forced = f", which makes for {count(len(builds), 'more build')}" if builds else ""
    cost_ns = calls_ns(objects) + building_ns(case, builds)

    def made_once(replay: Replay) -> None:
        without_objects({*objects, *kernels, *_outliving(case, contexts)}, replay)
        without_builds(case, builds, replay)

    yield Suggestion(
        Finding("repeated setup", made[0].account, cost_ns, len(made), lines.first),
        f"{things} are made for the same device{words.at(*lines)}{words.inside(made)}{forced}",
        f"Make the {words.listed([*numbers, *['kernels'] * bool(builds)])} once, and pass them on",
        made_once,
        "at most",
        objects_cured(objects + kernels) | builds_cured(builds),
        Evidence("compiling") if builds else Evidence(source=lines.first),
        lines + lines_of(builds),
    )


def _outliving(case: Case, contexts: list[Life]) -> list[Life]:
    """The buffers and queues that were released after their context.

    A driver takes a context down in the release of the last object that was made in it.
    """
    spans = [(c.made.start_ns, c.released.start_ns) for c in contexts if c.released]
    others = (life for kind in ("buffer", "queue") for life in lives(case, kind) if spans)
    return [
        life
        for life in others
        if life.released and (at := bisect_right(spans, (life.made.start_ns,)))
        if life.made.start_ns < spans[at - 1][1] < life.released.start_ns
    ]


def _again(case: Case, kind: str) -> list[Life]:
    """The objects that a line made again for the same device, if it made many."""
    alike = grouped(lives(case, kind), lambda o: (line_of(o.made), o.made.device))
    return [life for same in alike.values() if len(same) >= LEAST[kind] for life in same[1:]]
