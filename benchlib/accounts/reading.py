"""One consistent reading of accounts that other threads may be writing to."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from benchlib.accounts.stacks import Stacks
from benchlib.accounts.totals import ENDED_BLOCK, AccountTotals, AccountTree, Nesting
from benchlib.model.paths import TASKS
from benchlib.runtime.originals import get_ident


class Reading(NamedTuple):
    tree: AccountTree
    now: int
    charged: dict[Nesting, int]
    """Open blocks included."""
    carried_over: Counter[AccountTotals]
    """Calls that were open at the reset, on stacks that have not moved since."""
    open_blocks: list[bytes]
    """As if they had ended now."""

    def self_ns(self) -> defaultdict[AccountTotals, int]:
        sums: defaultdict[AccountTotals, int] = defaultdict(int)
        for nesting, ns in self.charged.items():
            sums[nesting.totals] += ns
        return sums

    def reconcile(self, self_ns: int, wait_ns: int) -> tuple[int, int]:
        """An account's self time, and its waiting as a part of that.

        It may have waited while a task's block had stopped its clock.
        """
        self_ns = max(self_ns, wait_ns) if self.tree.has_tasks else self_ns
        return self_ns, min(wait_ns, self_ns)

    def cpu_ns(self) -> Counter[AccountTotals]:
        sums: Counter[AccountTotals] = Counter()
        for nesting in self.charged:
            sums[nesting.totals] += nesting.cpu_ns
        return sums

    def nested_ns(self) -> defaultdict[AccountTotals, Counter[str]]:
        """For each account, the self time of others while one of its blocks was open."""
        sums: defaultdict[AccountTotals, Counter[str]] = defaultdict(Counter)
        for nesting, ns in self.charged.items():
            inner = nesting.totals
            for outer in nesting.enclosing:
                if ns and outer is not inner and not inner.paused:
                    sums[outer][inner.path if inner.owner is inner else TASKS] += ns
        return sums


def read(stacks: Stacks) -> Reading:
    tree, everyone = stacks.tree, stacks.all()
    for stack in everyone:
        if stack.thread == get_ident():
            stack.refresh()
            if tree.cpu:
                stack.charge_cpu()

    # No bytecode runs inside this `list`, so no thread can charge between two of its reads.
    while True:
        nestings = list(tree.nestings.values())
        figures: list[Any] = list(
            chain(
                map(attrgetter("ns"), nestings),
                map(attrgetter("tree", "since", "top.nesting"), everyone),
            )
        )
        if len(nestings) == len(tree.nestings):
            break
    now = tree.clock()

    reading = Reading(tree, now, dict(zip(nestings, figures, strict=False)), Counter(), [])
    for stack, (used, since, top) in zip(everyone, figures[len(nestings) :], strict=True):
        if top.totals.tree is not tree:
            enclosing = tuple(map(tree.counterpart, top.enclosing))
            top = tree.nesting_within(tree.counterpart(top.totals), enclosing)
        running_ns = now - (since if used is tree else tree.started)
        reading.charged[top] = reading.charged.get(top, 0) + max(running_ns, 0)
        for entry in stack.entries():
            totals = tree.counterpart(entry.totals)
            reading.carried_over[totals] += totals is not entry.totals
            if not totals.paused and entry.start <= now:
                packed = ENDED_BLOCK.pack(totals.number, max(entry.start, tree.started), now)
                reading.open_blocks.append(packed + stack.track)
    return reading
