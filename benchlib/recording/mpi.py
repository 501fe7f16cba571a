"""Puts the layer's totals of MPI calls, which native/mpi.c keeps, into a snapshot."""

from __future__ import annotations

from collections import Counter

import attrs

from benchlib.accounts.calls import CallSite, call_site
from benchlib.accounts.totals import AccountTree, by_number
from benchlib.analysis.critical_path.graph import BLOCKED_CALL_NS
from benchlib.intercept import mpi
from benchlib.model.frozen import FrozenDict
from benchlib.model.mpi import Mpi, MpiLine, Rank, Work, costliest_first
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source, whole_line
from benchlib.model.sums import grouped

MAX_SAMPLES = 128
"""Of one line."""
MAX_WORK = 12


MpiCalls = list[tuple[str, CallSite, mpi.Calls]]
"""With the path of their account, and their site."""


def calls_in(tree: AccountTree) -> MpiCalls:
    return [
        (account.path, call_site(calls.frames), calls)
        for calls in mpi.totals()
        if (account := by_number.get(calls.account))
        and account.tree is tree
        and (account.owner is account or calls.on_main_thread)
    ]


def with_mpi(snapshot: Snapshot, all_calls: MpiCalls) -> Snapshot:
    by_line = grouped(all_calls, lambda each: (each[0], whole_line(each[1].source)))
    lines = costliest_first(_line(*at, [calls for *_, calls in own]) for at, own in by_line.items())
    work_ns = FrozenDict(_work(snapshot).most_common(MAX_WORK))
    rank = Rank(snapshot.processes[0].id, sum(line.total_ns for line in lines), work_ns)
    return attrs.evolve(snapshot, mpi=Mpi(lines, (rank,)))


def _line(account: str, source: Source | None, parts: list[mpi.Calls]) -> MpiLine:
    parts.sort(key=lambda part: (part.frames, part.function))  # As on the other ranks.
    ns = sum(part.ns for part in parts)
    samples = tuple(each * p.calls // len(p.samples) for p in parts for each in p.samples)
    calls = sum(part.calls for part in parts)
    return MpiLine(account, source, calls, ns, ns, samples if len(samples) <= MAX_SAMPLES else ())


def _work(snapshot: Snapshot) -> Counter[Work]:
    """Work on the host goes by line if it was sampled, and else by account."""
    sampled = any(line.host_ns is not None for line in snapshot.lines)
    work = Counter[Work]()
    for blame in snapshot.line_blames:
        at = whole_line(blame.enqueued_at)
        work[Work("build" if blame.warmup else "command", blame.name, at)] += blame.wait_ns
    for line in snapshot.lines:
        at = Source(line.file, line.line) if line.line else None
        work[Work("build", "", at)] += line.build_ns
        work[Work("line", "", at)] += line.host_ns or 0
    for account in snapshot.accounts:
        in_account = Work("account", account.path, whole_line(account.source))
        work[in_account] += 0 if sampled else account.host_ns or 0
        # Slow enqueue calls were held up by their commands: by a full queue, or a shared core.
        for op in (op for op in account.operations if op.enqueue_ns > BLOCKED_CALL_NS * op.count):
            at, ns = whole_line(op.source), min(op.enqueue_ns, op.device_ns)
            work[Work("command", op.name, at)] += ns
            work[Work("line", "", at) if sampled else in_account] -= ns
    return +work
