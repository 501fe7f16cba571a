"""pyopencl finds out the type of each scalar argument anew at every launch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import attrs

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.units import count, duration
from benchlib.runtime.provenance import is_invoker

PRECEDENCE = Precedence.FEWER
SLOW_SCALAR_NS = 2_500
"""One whose type is known is set in a tenth of this."""


def suggest(case: Case) -> Iterator[Suggestion]:
    in_invoker, slow = Counter[str](), Counter[str]()
    for part in case.inside(case.lines):
        if part.innermost and is_invoker(part.innermost.file):
            in_invoker[part.innermost.function.removeprefix("enqueue_knl_")] += part.host_ns
    for name, ns in in_invoker.items():
        launches = case.by_name.get(name, [])
        # A `LocalMemory` is as slow to set as an untyped scalar, and no type cures that.
        is_telling = not any(launch.local_arguments for launch in launches)
        if is_telling and (scalars := sum(launch.scalars for launch in launches)):
            calls_ns = sum(map(savings.call_ns, launches))
            setting_ns = (
                case.covered(ns) - calls_ns - len(launches) * case.timeline.call_overhead_ns
            )
            slow[name] = setting_ns if setting_ns >= SLOW_SCALAR_NS * scalars else 0
    if not (names := [name for name, ns in slow.most_common() if ns]):
        return

    def with_types(replay: Replay) -> None:
        for name in names:
            replay.save_before(case.by_name[name], slow[name])

    about = topic.of_calls([launch for name in names for launch in case.by_name[name]], names[0])
    yield Suggestion(
        attrs.evolve(about, costs=()),  # The kernels themselves are as they were.
        f"pyopencl takes {duration(slow.total() / about.count)} to set the arguments of "
        f"{words.listed(names)}, in each of {count(about.count, 'launch')}{about.at}",
        "Call set_scalar_arg_dtypes once on the kernel, with None for each buffer",
        savings.Saving(slow.total(), with_types, on_host=True),
        predicted=True,
    )
