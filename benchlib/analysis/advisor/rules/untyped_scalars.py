"""pyopencl finds out the type of each scalar argument anew at every launch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, host_costs, lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.critical_path.replay import Replay, call_ns
from benchlib.model.advice import Evidence, Finding
from benchlib.model.units import count, duration
from benchlib.runtime.provenance import is_invoker

PRECEDENCE = Precedence.FEWER
SLOW_SCALAR_NS = 2_500
"""One whose type is known is set in a tenth of this."""


def suggest(case: Case) -> Iterator[Suggestion]:
    in_invoker: Counter[str] = Counter()
    for line in case.lines.values():
        for part in line.inside:
            if part.innermost and is_invoker(part.innermost.file):
                in_invoker[part.innermost.file.split("'")[2]] += part.host_ns

    slow: dict[str, int] = {}
    for name, ns in in_invoker.items():
        launches = case.by_name.get(name, [])
        calls_ns = sum(call_ns(c) for c in launches)
        setting_ns = case.covered(ns) - calls_ns - len(launches) * case.timeline.call_overhead_ns
        if setting_ns >= SLOW_SCALAR_NS * sum(launch.scalars for launch in launches) > 0:
            slow[name] = setting_ns
    if not slow:
        return
    names = sorted(slow, key=lambda name: -slow[name])
    launches = [launch for name in names for launch in case.by_name[name]]
    lines, cost_ns = lines_of(launches), sum(slow.values())

    def with_types(replay: Replay) -> None:
        for name, ns in slow.items():
            replay.save_before(case.by_name[name], ns)

    yield Suggestion(
        Finding("untyped scalars", names[0], cost_ns, len(launches), lines.first),
        f"pyopencl takes {duration(cost_ns / len(launches))} to set the arguments of "
        f"{words.listed(names)}, in each of {count(len(launches), 'launch')}"
        f"{words.at(*lines)}{words.inside(launches)}",
        "Call set_scalar_arg_dtypes once on the kernel, with None for each buffer",
        with_types,
        "predicted",
        host_costs(launches) - case.cured,
        Evidence("command", names[0]),
        lines,
    )
