"""The nodes and edges of a graph, while it is being built."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median_low

import attrs

Edge = tuple[int, int, int, int, int, int]
"""From and to which node; a latency and its subject; work and its subject."""

Cost = tuple[int, int, int]
"""What lies before a node: the subject of a latency, and then work and its subject."""

RARE_SHARE = 0.01


@attrs.define
class Latency:
    """Of one kind, such as from a call to its command's start. It shows only where it decides."""

    seen_ns: list[int] = attrs.Factory(list)
    unseen: list[int] = attrs.Factory(list)
    """The indices of the edges that did not decide their node."""

    def usual_ns(self) -> int:
        return max(median_low(self.seen_ns or [0]), 0)

    def is_rare(self) -> bool:
        """The few that were seen may then be the odd ones, such as of a thread that was held up."""
        return len(self.seen_ns) < RARE_SHARE * len(self.unseen)


@attrs.frozen
class Latencies:
    """After a thread's own step, and after anything else that the step had to wait for."""

    is_waking: bool
    """A wait for what has already ended takes no longer than waking from one does."""
    own: Latency = attrs.Factory(Latency)
    others: Latency = attrs.Factory(Latency)


class Draft:
    def __init__(self, start_ns: int) -> None:
        self.moments = [start_ns]
        self.edges: list[Edge] = []
        self.deciding = [0]
        self._latencies: list[Latencies] = []

    def new_latencies(self, is_waking: bool = False) -> Latencies:
        made = Latencies(is_waking)
        self._latencies.append(made)
        return made

    def after(self, before: int, moment: int, cost: Cost) -> int:
        """A new node that depends on one other."""
        moments, (of_lag, work_ns, of_work) = self.moments, cost
        node, lag_ns = len(moments), moment - work_ns - moments[before]
        moments.append(moment)
        self.deciding.append(len(self.edges))
        self.edges.append((before, node, lag_ns, of_lag, work_ns, of_work))
        return node

    def after_all(
        self, own: int | None, others: Sequence[int], moment: int, cost: Cost, kind: Latencies
    ) -> int:
        """A new node that depends on a thread's `own` and on `others`. The latest decided it."""
        moments, edges, (of_lag, work_ns, of_work) = self.moments, self.edges, cost
        node, ready, last = len(moments), moment - work_ns, own
        for other in others:
            if last is None or moments[other] > moments[last]:
                last = other
        last = last or 0
        moments.append(moment)
        self.deciding.append(len(edges))
        edges.append((last, node, lag_ns := ready - moments[last], of_lag, work_ns, of_work))
        (kind.own if last == own else kind.others).seen_ns.append(lag_ns)
        if own is not None and own != last:
            kind.own.unseen.append(len(edges))
            edges.append((own, node, ready - moments[own], of_lag, work_ns, of_work))
        for other in others:
            if other != last and other != own:
                kind.others.unseen.append(len(edges))
                edges.append((other, node, ready - moments[other], of_lag, work_ns, of_work))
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

    def _cap(self, indices: list[int], most_ns: int) -> None:
        edges = self.edges
        for index in indices:
            before, node, lag_ns, of_lag, work_ns, of_work = edges[index]
            if lag_ns > most_ns:
                edges[index] = before, node, most_ns, of_lag, work_ns, of_work
