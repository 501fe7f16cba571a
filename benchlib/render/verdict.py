"""The verdict, in words."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.compare import spread
from benchlib.analysis.critical_path.bounds import MAX_UNEXPLAINED, Verdict, parts
from benchlib.model.snapshot import Snapshot
from benchlib.render.imbalance import process_labels
from benchlib.render.units import duration, share

_NAMES = {
    "host": "work on the host",
    "launches": "launches and latency",
    "asleep": "sleep of unknown cause while a device or another thread was busy",
    "processes": "waiting for other processes",
    "ranks": "waiting in MPI",
}
_MENTIONED_SHARE = 0.1


def verdict_sentences(snapshot: Snapshot, verdict: Verdict) -> Iterator[str]:
    if verdict.unexplained > MAX_UNEXPLAINED:
        yield "No verdict: too much of the waiting is unexplained."
        return
    ranked = parts(verdict).items()
    first, *rest = (
        f"{_NAMES.get(name, name)} ({share(part, 1)})"
        for at, (name, part) in enumerate(ranked)
        if not at or part >= _MENTIONED_SHARE
    )
    bound = f"bound by {first}" + (f", then {' and '.join(rest)}" if rest else "")
    bound += ", as estimated from totals." if verdict.estimated else "."
    if len(snapshot.processes) > 1:
        slowest = process_labels(snapshot)(spread.slowest_process(snapshot))
        yield f"The slowest process, {slowest}, is {bound}"
        # Of ranks that call MPI, the advice says what balance would gain.
        gain_ns = 0 if snapshot.mpi.ranks[1:] else spread.balance_gain_ns(snapshot)
        if gain_ns and gain_ns >= (snapshot.elapsed_ns or 0) / 20:
            yield f"Perfect balance among the processes could gain at most {duration(gain_ns)}."
    elif verdict.covered_ns < 0.99 * (snapshot.elapsed_ns or 0):
        yield f"The last {duration(verdict.covered_ns)}, which the timeline kept, are {bound}"
    else:
        yield bound[0].upper() + bound[1:]
