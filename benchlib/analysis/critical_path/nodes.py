"""A run as a graph: what had to happen before what, and how long each step took.

A node is a moment: a call, the end of a command, the end of a wait. It follows its thread's *own*
last step and at most one *other* node, each by a lag, and then takes some work. The later of the
two decided its moment, and that lag is the true one, so a replay with no change gives the run back.
The other lag is the one that is usual for its kind.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter, sub
from statistics import median_low
from typing import Literal, NamedTuple, cast

from benchlib.model.source import Source

Role = Literal[
    "running", "calling", "compiling", "waking", "unexplained", "host", "asleep", "processes"
]
"""The last two are sleeps: for no known cause, and until another process is ready."""
Lag = Literal["none", "start", "warm-up", "wait", "enqueue", "sleep"]
"""The kinds of lag: before a command starts, or after what a thread stood still for."""
Cost = tuple[int, int, int]
"""A node's `(of_lag, work_ns, of_work)`, of which the first and the last are subjects. A named
tuple would take as long to make as the rest of the node."""

# The subjects that every graph has.
NOTHING, HOST, ASLEEP, PROCESSES = range(4)
FREE = (NOTHING, 0, NOTHING)
RARE_SHARE = 0.01
"""Fewer measured lags than this may be the odd ones, as of a thread that was held up."""
_fields_of = attrgetter("file", "line", "column", "end_column")


class Subject(NamedTuple):
    """What some of the run's time was spent on."""

    role: Role
    name: str = ""
    kind: str = ""
    account: str = ""
    source: Source | None = None


class Phases(NamedTuple):
    """The subjects of one place's commands, waits or builds."""

    running: int
    calling: int
    compiling: int
    waking: int
    unexplained: int


class Graph:
    """Nodes and subjects are indices into its lists. Node 0 is the start, and the last the end."""

    def __init__(self, start_ns: int) -> None:
        self.subjects = [
            Subject("waking"),
            Subject("host"),
            Subject("asleep"),
            Subject("processes"),
        ]
        self.moments, self.owns, self.others = [start_ns], [0], [0]
        self.costs: list[Cost] = [FREE]
        self.call_of: dict[int | None, int] = {}
        self.end_of: dict[int | None, int] = {}
        """By a command's id, the nodes at which it was enqueued and at which it ended."""
        self.delays_by: defaultdict[int | None, list[tuple[int, int]]] = defaultdict(list)
        """By a command's id, each step that it took part of by holding another command up."""
        self.end_of_wait: dict[int, int] = {}
        """By the `id()` of a wait or a build."""
        self.host_work: defaultdict[int, list[int]] = defaultdict(list)
        """By thread, the nodes at which its stretches of host work end, in order."""
        self.fixed_until_ns = 0
        """The end of the last sleep of unknown cause, or 0. No replay makes that come sooner."""
        self._phases: dict[object, Phases] = {}
        self._by_lag: defaultdict[Lag, list[int]] = defaultdict(list)

    def phases(self, name: str, kind: str, account: str, source: Source | None) -> Phases:
        key = name, kind, account, source and _fields_of(source)  # A `Source` compares slowly.
        if (known := self._phases.get(key)) is None:
            first, roles = len(self.subjects), cast("tuple[Role, ...]", Phases._fields)
            self.subjects += [Subject(role, name, kind, account, source) for role in roles]
            known = self._phases[key] = Phases(*range(first, len(self.subjects)))
        return known

    def add(self, moment: int, cost: Cost, own: int, other: int = 0, lag: Lag | None = None) -> int:
        """A new node. Without a kind of lag, both of its lags are the true ones."""
        node = len(self.moments)
        self.moments.append(moment)
        self.costs.append(cost)
        self.owns.append(own)
        self.others.append(other)
        if lag:
            self._by_lag[lag].append(node)
        return node

    def after_all(self, nodes: Iterable[int]) -> int:
        """A node that comes as soon as all of these have."""
        last, moments = 0, self.moments
        for node in filter(None, nodes):
            if last:
                node = self.add(max(moments[last], moments[node]), FREE, last, node, "none")
            last = node
        return last

    def latest(self, nodes: Iterable[int]) -> int:
        return max(nodes, key=self.moments.__getitem__)

    def follow_path(self) -> None:
        """Find the critical path, from the end backwards and without the start, and its time."""
        moments, owns, others, costs = self.moments, self.owns, self.others, self.costs
        node, times = len(moments) - 1, [0] * len(self.subjects)
        self.path: list[int] = []
        while node:
            self.path.append(node)
            own, other, (of_lag, work_ns, of_work) = owns[node], others[node], costs[node]
            before = other if other and moments[other] > moments[own] else own
            times[of_lag] += moments[node] - moments[before] - work_ns
            times[of_work] += work_ns
            node = before
        self.path_ns = {s: ns for s, ns in zip(self.subjects, times, strict=True) if ns}

    def lengths(self) -> tuple[list[float], list[float], list[float]]:
        """Each node's own lag, other lag and work, as floats, which are faster to add."""
        moments, never = list(map(float, self.moments)), -math.inf
        works = [float(work_ns) for _, work_ns, _ in self.costs]
        starts = list(map(sub, moments, works))
        own_lags = list(map(sub, starts, map(moments.__getitem__, self.owns)))
        other_lags = [
            start - moments[other] if other else never
            for start, other in zip(starts, self.others, strict=True)
        ]
        for kind, nodes in self._by_lag.items():
            _make_usual(kind, nodes, own_lags, other_lags)
        return own_lags, other_lags, works

    def covered(self, ns: int) -> int:
        """The graph's part of a sum over the whole run, which is taken to be spread evenly."""
        return ns * (self.moments[-1] - self.moments[0]) // self.moments[-1]


def _make_usual(kind: Lag, nodes: list[int], own_lags: list[float], lags: list[float]) -> None:
    """Cut the lags that decided nothing down to the median of those that did."""
    by_own: list[int] = []
    by_other: list[int] = []
    for node in nodes:
        (by_other if -math.inf < lags[node] < own_lags[node] else by_own).append(node)
    own_ns = max(median_low([own_lags[node] for node in by_own] or [0.0]), 0.0)
    other_ns = max(median_low([lags[node] for node in by_other] or [0.0]), 0.0)
    # A wait for what has already ended takes no longer than waking from one does.
    if by_other and (kind not in ("start", "warm-up") or len(by_own) < RARE_SHARE * len(by_other)):
        own_ns = min(own_ns, other_ns)
    if len(by_other) < RARE_SHARE * len(by_own):
        other_ns = min(own_ns, other_ns)
    for undecided, of_nodes, usual_ns in (by_other, own_lags, own_ns), (by_own, lags, other_ns):
        for node in undecided:
            if of_nodes[node] > usual_ns:
                of_nodes[node] = usual_ns
