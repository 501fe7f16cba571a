"""Advice for several processes: each one's own, with what it takes off the elapsed time of all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import attrs

from benchlib.analysis.advisor.case import material_ns
from benchlib.analysis.compare import spread
from benchlib.analysis.compare.labels import labels
from benchlib.model.advice import Advice
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot

Edit = dict[str, Advice]
"""What each process, by its id, says of one edit."""


def advice(snapshot: Snapshot, of_all: list[Advice]) -> list[Advice]:
    """The processes' own advice together with that about all of them, the best first."""
    taken = {source for each in of_all for source in each.sources}
    edits = (_of_edit(snapshot, edit) for edit in _edits(snapshot))
    found = [each for each in edits if taken.isdisjoint(each.sources[:1])]
    floor_ns = material_ns(snapshot.elapsed_ns)
    material = (each for each in (*of_all, *found) if each.gain_ns >= floor_ns)
    return sorted(material, key=lambda each: -(each.half_gain_ns or each.gain_ns))


def _edits(snapshot: Snapshot) -> Iterator[Edit]:
    edits: list[tuple[Advice, Edit]] = []
    for process in snapshot.processes:
        for own in process.advice or ():
            edit = next((edit for first, edit in edits if _is_same_edit(first, own)), None)
            if edit is None:
                edits.append((own, edit := {}))
            edit.setdefault(process.id, _over_the_whole_run(own, process))
    return (edit for _, edit in edits)


def _is_same_edit(one: Advice, other: Advice) -> bool:
    same_place = one.sources == other.sources or not set(one.sources).isdisjoint(other.sources)
    return same_place and (one.kind, one.evidence.name) == (other.kind, other.evidence.name)


def _over_the_whole_run(own: Advice, process: Process) -> Advice:
    if not (own.partial and own.before_ns and process.elapsed_ns):
        return own
    gain_ns, half_ns = (
        (ns or 0) * process.elapsed_ns // own.before_ns for ns in (own.gain_ns, own.half_gain_ns)
    )
    return attrs.evolve(own, gain_ns=gain_ns, half_gain_ns=half_ns or None)


def _of_edit(snapshot: Snapshot, edit: Edit) -> Advice:
    """The advice for all processes on one edit, in the words of the one that gains the most."""
    whose = max(edit, key=lambda id: edit[id].gain_ns)
    where = f"in {labels(snapshot)[whose]}"
    where += f", the most of {len(edit):,} processes" if len(edit) > 1 else ""
    where += "; the gain assumes a run like its last part" if edit[whose].partial else ""
    half_ns = _elapsed_gain_ns(snapshot, {id: own.half_gain_ns or 0 for id, own in edit.items()})
    return attrs.evolve(
        edit[whose],
        gain_ns=_elapsed_gain_ns(snapshot, {id: own.gain_ns for id, own in edit.items()}),
        half_gain_ns=half_ns or None,
        basis="predicted" if all(own.basis == "predicted" for own in edit.values()) else "at most",
        cause=f"{edit[whose].cause} ({where})",
        before_ns=snapshot.elapsed_ns,
        partial=False,
    )


def _elapsed_gain_ns(snapshot: Snapshot, gains: Mapping[str, int]) -> int:
    """What the processes' gains take off the elapsed time.

    Children can only shorten the time in which a parent that has work of its own waits.
    """
    pids = {(process.host, process.pid) for process in snapshot.processes if process.pid}
    children = [p for p in snapshot.processes if (p.host, p.parent_pid) in pids]
    parents = [p for p in snapshot.processes if (p.host, p.parent_pid) not in pids]
    of_children = _joint_gain_ns(snapshot, children, gains)
    if all(map(spread.device_ns, parents)):
        of_children = min(of_children, max((parent.idle_ns for parent in parents), default=0))
    return min(_joint_gain_ns(snapshot, parents, gains) + of_children, snapshot.elapsed_ns or 0)


def _joint_gain_ns(snapshot: Snapshot, peers: list[Process], gains: Mapping[str, int]) -> int:
    """How much sooner a group of processes would end.

    Side by side, they end with the slowest. In turns, each gain counts, less their overlap.
    """
    at_work = {process.id: spread.at_work_ns(process) for process in peers}
    if not any(at_work.values()):
        return 0
    if spread.ran_together(peers):
        after_ns = max(ns - gains.get(id, 0) for id, ns in at_work.items())
        return max(at_work.values()) - max(after_ns, 0)
    lasted_ns = min(spread.lasted_ns(peers), snapshot.elapsed_ns or 0, sum(at_work.values()))
    return sum(gains.get(id, 0) for id in at_work) * lasted_ns // sum(at_work.values())
