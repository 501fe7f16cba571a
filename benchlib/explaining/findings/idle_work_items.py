"""Most work items are started only to find that they have nothing to do."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.explaining.case import Case
from benchlib.explaining.findings.divergence import in_step
from benchlib.explaining.lanes import LOW_USE
from benchlib.explaining.sample import Item
from benchlib.explaining.stretches import Stretch
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.model.units import share

KIND = "idle work items"
MOST_WORKING = 0.6
NEARLY_ALL = 0.8
"""Where the idle ones take more of the time than this, the rest cannot be told from noise."""


def suspect(case: Case) -> Iterator[Suspect]:
    use, causes, is_idling = case.lanes
    branch, experiments = None, []
    if is_idling and use < LOW_USE:
        branch, experiments = causes[0], [in_step(case)]
    stores = [access for access in case.accesses if access.stores]
    working = sum(case.totals[access].items for access in {s.line: s for s in stores}.values())
    if 0 < working <= MOST_WORKING * case.setting.items and (idle := _idle_item(case)):
        branch = branch or _narrowest(case, case.anatomy.stretches.of[stores[0].node])
        experiments.append(_all_idle(case, idle, working / case.setting.items))
    if branch and branch.decider:
        items, whole = case.totals[branch].items, case.setting.items
        yield Suspect(
            KIND,
            [branch.decider.token.line],
            f"Only {items:,} of the {whole:,} work items ({share(items, whole)}) find work to do "
            f"at {case.kernel.condition(branch.decider)}",
            "Launch only those, with their ids side by side or from a list, or share their work "
            "among all",
            experiments,
        )


def _narrowest(case: Case, stretch: Stretch) -> Stretch | None:
    """Of the stretches that lead to this one, that which the most work items skip."""
    skipped = {}
    while outer := stretch.outer:
        skipped[stretch] = case.totals[outer].items - case.totals[stretch].items
        stretch = outer
    return max(skipped, key=skipped.__getitem__, default=None)


def _idle_item(case: Case) -> Item | None:
    """One that touches no memory of its own. Any other is needed, if only to test its data."""
    own = [
        a for a in case.accesses if a.stores or a.space == "image" or case.pattern(a).across != 0
    ]
    items = reversed(case.trace.sample.items.values())
    return next((item for item in items if not any(case.trace.count(a, item) for a in own)), None)


def _all_idle(case: Case, idle: Item, working: float) -> Experiment:
    """Every work item acts as an idle one, which shows what those cost."""
    code, sides = case.rewrite(), case.setting.group
    local = map(int.__mod__, idle.ids, sides)
    code.act_as(
        [f"{id} + (get_group_id({axis}) & bl->zero)" for axis, id in enumerate(idle.group)],
        [f"{id} + (get_local_id({axis}) & bl->zero)" for axis, id in enumerate(local)],
    )

    def fixed_ns(original_ns: float, own_ns: float) -> float:
        rest_ns = original_ns - own_ns * (1 - working)
        return original_ns * working if own_ns > NEARLY_ALL * original_ns else rest_ns

    return Experiment(code.finished(fix_group=True), fixed_ns)
