"""The lives of buffers, kernels, queues and contexts, for the rules about making them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from benchlib.analysis.advice.case import (
    Case,
    Cost,
    host_costs,
)
from benchlib.analysis.advice.trial import Trial
from benchlib.model.source import whole_line
from benchlib.model.timeline import ObjectCall


class Life(NamedTuple):
    made: ObjectCall
    released: ObjectCall | None


def lives(case: Case, kind: str) -> list[Life]:
    calls = [call for call in case.timeline.objects if call.kind == kind]
    released = {call.number: call for call in calls if not call.made}
    return [Life(call, released.get(call.number)) for call in calls if call.made]


def _calls(objects: Iterable[Life]) -> Iterator[ObjectCall]:
    return (call for life in objects for call in life if call)


def calls_ns(objects: Iterable[Life]) -> int:
    return sum(call.end_ns - call.start_ns for call in _calls(objects))


def without_objects(objects: Iterable[Life], trial: Trial) -> None:
    for call in _calls(objects):
        trial.remove_work(call.track.thread, call.start_ns, call.end_ns)


def objects_cured(objects: Collection[Life]) -> set[Cost]:
    made = [life.made for life in objects]
    places = {(call.kind, call.source) for call in made}
    return {("objects", (kind, whole_line(source))) for kind, source in places} | host_costs(made)
