"""Python's garbage collector takes a large part of the run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence
from benchlib.model.source import Source
from benchlib.model.units import duration

PRECEDENCE = Precedence.FEWER


def suggest(case: Case) -> Iterator[Suggestion]:
    # Collections while the lasting objects are being made come too early for gc.freeze().
    since_ns = next((c.called_ns or 0 for c in case.commands if c.kind == "kernel"), 0)
    gc_ns = Counter[Source]()
    for where, line in case.lines.items():
        if line.gc_ns and not (line.moments and all(at < since_ns for _, at in line.moments)):
            gc_ns[where] = line.gc_ns
    if cost_ns := gc_ns.total():
        lines = [where for where, ns in gc_ns.most_common() if ns >= max(gc_ns.values()) / 5]
        yield Suggestion(
            topic.Topic("", 0, lines, Evidence(source=lines[0])),
            f"The garbage collector takes {duration(cost_ns)}, set off{words.at(*lines)}",
            "Call gc.freeze() once the lasting objects are made, or make fewer small ones",
            savings.Saving(cost_ns, lambda replay: replay.remove_anywhere(case.covered(cost_ns))),
        )
