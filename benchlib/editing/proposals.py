"""The edits that are valid for a captured kernel, and the order in which to try them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import attrs

from benchlib.editing.edit import Edit
from benchlib.editing.kinds import (
    axes,
    constants,
    float_literals,
    macros,
    private_sum,
    products,
    restrict,
)
from benchlib.editing.original import Original
from benchlib.explaining.examiner import Examiner, cause
from benchlib.explaining.explanation import Explanation
from benchlib.explaining.findings import race
from benchlib.hardware.isolated import Failure
from benchlib.opencl_c.tokens import Unreadable
from benchlib.tuning.launch import ORIGINAL, read_text
from benchlib.tuning.usage import Usage

MOST_BUILDS = 8

_KINDS = products, float_literals, restrict, private_sum, constants, axes, macros


class Proposals(NamedTuple):
    source: str = ""
    edits: Sequence[Edit] = ()
    macros: frozenset[str] = frozenset()
    """All that `--param` could name."""
    refusal: str | None = None


def propose(examiner: Examiner, usage: Usage | None, asked: Mapping[str, list[str]]) -> Proposals:
    """An edit must be valid in each build of the text, since options can change its meaning."""
    launch, limits = examiner.launch, examiner.baseline.limits
    if not launch.has_source or not usage:
        return Proposals()
    text = read_text(examiner.main.folder / ORIGINAL)
    judged = cache(lambda conditions: examiner.ask("judge", [*conditions]))

    def read(options: str) -> Original:
        choice = attrs.evolve(launch.original, options=options)
        return Original(text, launch.name, choice, usage, limits, asked, lambda c: judged((*c,)))

    others = {each.launch.options for each in examiner.others} - {launch.options}
    try:
        if len(others) > MOST_BUILDS:
            raise Unreadable(f"it is built in over {MOST_BUILDS} ways")
        original = read(launch.options)
        valid = [list(valid_edits(read(options))) for options in others]
        edits = [e for e in valid_edits(original) if e.is_asked or all(e in each for each in valid)]
    except (Unreadable, Failure, RecursionError) as error:
        return Proposals(macros=frozenset(asked), refusal=cause(error))
    return Proposals(text, edits, frozenset(macros.macros(original)))


def valid_edits(original: Original) -> Iterator[Edit]:
    for kind in _KINDS:
        with suppress(Unreadable):  # Not all kinds need to know where each pointer points.
            yield from kind.edits(original)


def led_by(explanation: Explanation, proposals: Proposals) -> Proposals:
    """The edits that answer the costliest findings come first, and orders with short strides."""
    kinds, fetched = [each.kind for each in explanation.findings], explanation.fetched_by_axis
    if race.KIND in kinds:
        return proposals._replace(edits=(), refusal=proposals.refusal or "the kernel has a race")

    def rank(edit: Edit) -> tuple[object, ...]:
        place = kinds.index(edit.finding) if edit.finding in kinds else len(kinds)
        return not edit.is_asked, place, [fetched[axis] for axis in edit.reshaping.order if fetched]

    return proposals._replace(edits=sorted(proposals.edits, key=rank))
