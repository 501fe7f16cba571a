"""How much of a warp's time goes to work items that only wait for the others."""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from operator import or_
from typing import NamedTuple

from benchlib.explaining.patterns import some_of
from benchlib.explaining.sample import Item
from benchlib.explaining.stretches import Stretch
from benchlib.explaining.trace import Trace

MOST_WARPS = 64
LOW_USE = 0.7
ALIKE = 1.25
"""A stretch whose use is within this factor of its outer one's has inherited its waiting."""


class Lanes(NamedTuple):
    use: float
    """The share of its warps' time in which a work item takes part."""
    causes: list[Stretch]
    """Where work items part company, the costliest first."""
    is_idling: bool
    """Most work items skip one branch, and have nothing else to do."""


def lanes_of(trace: Trace, stretches: list[Stretch]) -> Lanes:
    useful, spent = dict.fromkeys(stretches, 0.0), dict.fromkeys(stretches, 0.0)
    for warp in some_of(trace.sample.warps, MOST_WARPS):
        for stretch in (each for each in stretches if trace.totals[each].runs):
            mean, issued = _runs(trace, stretch, warp)
            useful[stretch] += mean
            spent[stretch] += issued

    def cause_of(stretch: Stretch) -> Stretch:
        outer = stretch.outer
        if outer and useful[outer] * spent[stretch] <= ALIKE * useful[stretch] * spent[outer]:
            return cause_of(outer)
        return stretch

    waiting: dict[Stretch, float] = defaultdict(float)
    for stretch in (each for each in stretches if spent[each] > useful[each]):
        waiting[cause_of(stretch)] += stretch.operations * (spent[stretch] - useful[stretch])
    whole = sum(stretch.operations * spent[stretch] for stretch in stretches)
    use = 1 - sum(waiting.values()) / (whole or 1)
    least = 0.1 * max(waiting.values(), default=0)
    causes = [each for each in waiting if each.decider and waiting[each] > least]
    causes.sort(key=waiting.__getitem__, reverse=True)
    is_alone = len(causes) == 1 and not causes[0].turn
    is_rare = is_alone and 2 * trace.totals[causes[0]].items <= trace.totals[stretches[0]].items
    return Lanes(use, causes, is_rare)


def _runs(trace: Trace, stretch: Stretch, warp: list[Item]) -> tuple[float, float]:
    """The mean of its work items' runs, and how often the warp must run it for them."""
    counts = [trace.count(stretch, item) for item in warp]
    mean, most = sum(counts) / len(warp), max(counts)
    turns = [trace.turns(stretch, item) for item in warp] if most and stretch.turn else []
    if not any(turns):
        return mean, most
    apart = reduce(or_, turns).bit_count() * len(warp) / sum(map(int.bit_count, turns))
    return mean, max(most, mean * apart)
