"""Where the processes of a merged run lie in a picture, and what it says of those that it lacks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from benchlib.analysis.compare.kinship import clocks, separate_runs
from benchlib.analysis.compare.labels import labels
from benchlib.analysis.compare.members import MAX_MEMBERS
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count
from benchlib.render import layout
from benchlib.render.layout import Panel, Span
from benchlib.render.text import visible


class Placed(NamedTuple):
    snapshot: Snapshot
    """Of one process."""
    label: str
    """Empty if the run has no other process."""
    start_ns: int
    """On its axis."""

    @property
    def life(self) -> list[Span[Process]]:
        """From its start to its end, where it is one of several. It may have no other span."""
        known = self.snapshot.processes if self.label else ()
        return [Span(0, p.elapsed_ns, p) for p in known if p.pid and p.elapsed_ns]

    def panels(self) -> list[Panel]:
        found = layout.panels(self.snapshot)
        lacks_host = self.life and not any(panel.on_host_clock for panel in found)
        return [Panel({}, {}, True), *found] if lacks_host else found


def axes(snapshot: Snapshot) -> list[list[Placed]]:
    """The members that share each time axis, in order."""
    if not snapshot.processes[1:]:
        return [[Placed(snapshot, "", 0)]]
    members, label = {m.processes[0].id: m for m in snapshot.members}, labels(snapshot)
    found = (
        [Placed(members[p.id], visible(label[p.id]), ns) for p, ns in clock if p.id in members]
        for clock in clocks(snapshot.processes)
    )
    return list(filter(None, found))


def different_runs(snapshot: Snapshot) -> Iterator[str]:
    """A sentence, if the figures are not those of one program with its ranks and children."""
    if len(runs := separate_runs(snapshot.processes)) > 1:
        first, last = (str(run[0].started)[:19].replace("T", " ") for run in (runs[0], runs[-1]))
        when = f", started from {first} to {last} UTC" if runs[0][0].started else ""
        yield f"These figures add up {len(runs):,} different runs{when}."


def lacks(snapshot: Snapshot) -> Iterator[str]:
    """What the timeline of a merged run leaves out."""
    members, everyone = snapshot.members, len(snapshot.processes)
    if not members:
        yield "This run was merged without the timelines of its processes."
    elif len(members) < everyone:
        which = ": parents first, then the longest at work" if everyone > MAX_MEMBERS else ""
        yield f"The timeline has {len(members):,} of {count(everyone, 'process')}{which}."
    for noun in ("command", "block", "wait"):
        kept = sum(len(getattr(member.timeline, f"{noun}s")) for member in members)
        if dropped := sum(getattr(member.timeline, f"dropped_{noun}s") for member in members):
            yield f"The timeline has {kept:,} of these processes' {count(kept + dropped, noun)}."
