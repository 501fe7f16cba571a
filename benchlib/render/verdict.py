"""The verdict, in words."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor.words import listed
from benchlib.analysis.compare import spread
from benchlib.analysis.compare.labels import labels
from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.bounds import MAX_UNEXPLAINED, Verdict, parts
from benchlib.analysis.critical_path.threads import is_sampled
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import duration, share
from benchlib.render.code import how_to_sample
from benchlib.render.text import visible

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
    bound = f"bound by {first}" + (f", then {listed(rest)}" if rest else "")
    bound += ", as estimated from totals." if verdict.estimated else "."
    if len(snapshot.processes) > 1:
        yield from _of_several(snapshot, verdict, bound)
    elif _is_partial(verdict, snapshot.elapsed_ns):
        yield f"The last {duration(verdict.covered_ns)}, which the timeline kept, are {bound}"
    else:
        yield bound[0].upper() + bound[1:]
    if graph.has_graph(snapshot) and (fixed_ns := graph.build(snapshot).fixed_until_ns):
        yield _why_nothing_is_predicted(snapshot, fixed_ns)


def _of_several(snapshot: Snapshot, verdict: Verdict, bound: str) -> Iterator[str]:
    slowest = spread.slowest_process(snapshot)
    when = ""
    if _is_partial(verdict, slowest.elapsed_ns):
        when = f"in the last {duration(verdict.covered_ns)}, which its timeline kept, "
    yield f"The slowest process, {visible(labels(snapshot)[slowest.id])}, is {when}{bound}"
    # Of ranks that call MPI, the advice says what balance would gain.
    gain_ns = 0 if snapshot.mpi.ranks[1:] else spread.balance_gain_ns(snapshot)
    if gain_ns and gain_ns >= (snapshot.elapsed_ns or 0) / 20:
        yield f"Perfect balance among the processes could gain at most {duration(gain_ns)}."


def _is_partial(verdict: Verdict, elapsed_ns: int | None) -> bool:
    return verdict.covered_ns < 0.99 * (elapsed_ns or 0)


def _why_nothing_is_predicted(snapshot: Snapshot, fixed_ns: int) -> str:
    if is_sampled(snapshot):
        return f"No gain is predicted across a sleep of unknown cause at {duration(fixed_ns)}."
    return (
        f"No gain is predicted for the first {duration(fixed_ns)}, in which the main thread may "
        f"only have slept while others worked. To tell, {how_to_sample(snapshot)}."
    )
