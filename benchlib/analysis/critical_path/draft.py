"""The nodes and edges of a graph, while it is being built."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median_low

import attrs

Cost = tuple[int, int, int]
"""`(of_lag, work_ns, of_work)`: each edge into a node is a latency and then this much work, and
these are their subjects. A named tuple would take as long to make as the rest of the node."""

RARE_SHARE = 0.01


@attrs.define
class Latency:
    """The delays of one kind, such as from a call to its command's start.

    One can be measured only on an edge that decided its node.
    """

    seen_ns: list[int] = attrs.Factory(list)
    unseen: list[int] = attrs.Factory(list)
    """The indices of the edges that did not decide their node."""

    def usual_ns(self) -> int:
        return max(median_low(self.seen_ns or [0]), 0)

    def is_rare(self) -> bool:
        """Whether so few were measured that they may be the odd ones, as of a thread held up."""
        return len(self.seen_ns) < RARE_SHARE * len(self.unseen)


@attrs.frozen
class Latencies:
    """The delays after a thread's own step, and after anything else that it had to wait for."""

    is_waking: bool
    """A wait for what has already ended takes no longer than waking from one does."""
    own: Latency = attrs.Factory(Latency)
    others: Latency = attrs.Factory(Latency)


class Draft:
    """A graph while it is being built. `Graph` says what its lists hold."""

    def __init__(self, start_ns: int) -> None:
        self.moments, self.deciding = [start_ns], [0]
        self.costs: list[Cost] = [(0, 0, 0)]
        self.befores: list[int] = []
        self.afters: list[int] = []
        self.lengths: list[int] = []
        self._latencies: list[Latencies] = []

    def new_latencies(self, is_waking: bool = False) -> Latencies:
        made = Latencies(is_waking)
        self._latencies.append(made)
        return made

    def after(self, before: int, moment: int, cost: Cost) -> int:
        """A new node that depends on one other."""
        moments, node = self.moments, len(self.moments)
        moments.append(moment)
        self.costs.append(cost)
        self.deciding.append(len(self.befores))
        self.befores.append(before)
        self.afters.append(node)
        self.lengths.append(moment - moments[before])
        return node

    def also_after(self, before: int) -> int:
        """Make the newest node depend on one more, and return that edge."""
        self.befores.append(before)
        self.afters.append(self.afters[-1])
        self.lengths.append(self.moments[-1] - self.moments[before])
        return len(self.befores) - 1

    def after_all(
        self, own: int | None, others: Sequence[int], moment: int, cost: Cost, kind: Latencies
    ) -> int:
        """A new node that depends on a thread's `own` and on `others`. The latest decided it."""
        moments, last, (_, work_ns, _) = self.moments, own, cost
        for other in others:
            if last is None or moments[other] > moments[last]:
                last = other
        last = last or 0
        node = self.after(last, moment, cost)
        (kind.own if last == own else kind.others).seen_ns.append(moment - work_ns - moments[last])
        if own is not None and own != last:
            kind.own.unseen.append(self.also_after(own))
        for other in others:
            if other != last and other != own:
                kind.others.unseen.append(self.also_after(other))
        return node

    def latest(self, nodes: Sequence[int]) -> int:
        return max(nodes, key=self.moments.__getitem__)

    def settle(self) -> None:
        """An edge that decided nothing gets the latency that is usual for its kind, at most."""
        for kind in self._latencies:
            own_ns, others_ns = kind.own.usual_ns(), kind.others.usual_ns()
            if kind.others.seen_ns and (kind.is_waking or kind.own.is_rare()):
                own_ns = min(own_ns, others_ns)
            if kind.own.seen_ns and kind.others.is_rare():
                others_ns = min(own_ns, others_ns)
            self._cap(kind.own.unseen, own_ns)
            self._cap(kind.others.unseen, others_ns)

    def _cap(self, edges: list[int], most_lag_ns: int) -> None:
        lengths, costs, afters = self.lengths, self.costs, self.afters
        for edge in edges:
            _, work_ns, _ = costs[afters[edge]]
            if lengths[edge] > most_lag_ns + work_ns:
                lengths[edge] = most_lag_ns + work_ns
