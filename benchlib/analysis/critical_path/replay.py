"""`what_if`: how long a run would take if some of it were faster."""

from __future__ import annotations

import difflib
import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import accumulate, pairwise
from math import prod
from typing import Any

from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.graph import Graph
from benchlib.model import paths
from benchlib.model.errors import BenchlibError, BenchlibWarning
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Block


def what_if(
    snapshot: Snapshot,
    operations: Mapping[str, float] | None = None,
    accounts: Mapping[Any, float] | None = None,
) -> int:
    """The elapsed ns if these were so many times as fast. `math.inf` makes one free.

    `operations` speeds up the device time of commands by name, and `accounts` the host work of
    subtrees. Where the timeline was cut, only the part that was kept changes, with a warning.
    """
    lengths = faster_lengths(snapshot, operations, accounts)
    return graph.build(snapshot).replay(lengths)


def faster_lengths(
    snapshot: Snapshot, operations: Mapping[str, float] | None, accounts: Mapping[Any, float] | None
) -> list[float]:
    """Those of the graph's edges, for `what_if`."""
    faster = dict(operations or {})
    subtrees = {paths.resolve(paths.spell(a)): factor for a, factor in (accounts or {}).items()}
    _check("kernel or transfer", faster, operation_names(snapshot))
    _check("account", subtrees, list(snapshot))
    if not graph.has_graph(snapshot):
        raise BenchlibError("what-if needs the timeline of one process, and this run has none")
    if graph.kept_since(snapshot) or (subtrees and snapshot.timeline.dropped_blocks):
        message = "the timeline was cut, so only the part of the run that it kept is changed"
        warnings.warn(message, BenchlibWarning, stacklevel=3)

    run = graph.build(snapshot)
    lengths = run.lengths(lambda s: 1 / faster.get(s.name, 1) if s.role == "running" else 1)
    return with_faster_accounts(snapshot, run, lengths, subtrees) if subtrees else lengths


def operation_names(snapshot: Snapshot) -> set[str]:
    return {operation.name for account in snapshot.accounts for operation in account.operations}


def _check(noun: str, factors: Mapping[str, float], known: Collection[str]) -> None:
    for name, factor in factors.items():
        if name not in known:
            raise unknown(noun, name, known)
        if not (hasattr(factor, "__float__") and factor > 0):
            raise BenchlibError(f"a speed-up is a number above 0, not {factor!r} (for {name})")


def unknown(noun: str, name: str, known: Collection[str]) -> BenchlibError:
    names = sorted(filter(None, known))
    near = [each for each in names if each.endswith(f"/{name}")]
    near = near or difflib.get_close_matches(str(name), names, 5) or names[:5]
    hint = f" Did you mean {', '.join(near)}?" if near else ""
    return BenchlibError(f"this run has no {noun} called {name!r}.{hint}")


def with_faster_accounts(
    snapshot: Snapshot, run: Graph, lengths: list[float], factors: Mapping[str, float]
) -> list[float]:
    def saved(path: str) -> float:
        return 1 - 1 / prod(factors.get(each, 1) for each in (*paths.lineage(path), paths.ROOT))

    return without_host_work(snapshot, run, lengths, saved)


def without_host_work(
    snapshot: Snapshot, run: Graph, lengths: list[float], saved: Callable[[str], float]
) -> list[float]:
    """`saved` gives the share of an account's own host work that goes."""
    shares = {path: saved(path) for path in (paths.ROOT, *snapshot)}
    by_thread = defaultdict(list)
    for block in snapshot.timeline.blocks:
        by_thread[block.track.thread].append(block)
    savings = [
        _Savings(by_thread[subject.thread], shares) if subject.thread is not None else None
        for subject in run.subjects
    ]
    shorter = lengths[:]
    for index, (start, end, lag, _, work, subject) in enumerate(run.edges):
        if (saving := savings[subject]) and lag + work > 0:
            shorter[index] -= saving.until(run.moments[end]) - saving.until(run.moments[start])
    return shorter


class _Savings:
    """The time that one thread saves, summed from the start of the run."""

    def __init__(self, blocks: list[Block], shares: Mapping[str, float]) -> None:
        switches = list(account_switches(blocks))
        self._moments = [moment for moment, _ in switches]
        self._shares = [shares[account] for _, account in switches]
        lengths = (later - earlier for earlier, later in pairwise(self._moments))
        self._sums = [0, *accumulate(a * b for a, b in zip(lengths, self._shares, strict=False))]

    def until(self, moment: int) -> float:
        at = max(bisect_right(self._moments, moment) - 1, 0)
        return self._sums[at] + (moment - self._moments[at]) * self._shares[at]


def account_switches(blocks: list[Block]) -> Iterator[tuple[int, str]]:
    """Each moment at which a thread's current account changes, and to which."""
    yield 0, paths.ROOT
    open_blocks: list[Block] = []
    for block in (*blocks, None):
        while open_blocks and (block is None or open_blocks[-1].end_ns <= block.start_ns):
            ended = open_blocks.pop().end_ns
            while open_blocks and open_blocks[-1].end_ns <= ended:  # Tasks' blocks do not nest.
                open_blocks.pop()
            yield ended, open_blocks[-1].account if open_blocks else paths.ROOT
        if block is not None:
            open_blocks.append(block)
            yield block.start_ns, block.account
