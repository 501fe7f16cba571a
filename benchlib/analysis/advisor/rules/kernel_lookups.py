"""One kernel of one program is created again and again, as `program.name` does each time."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from operator import attrgetter

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import are_on_several_threads
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.sums import grouped
from benchlib.model.timeline import Command, ObjectCall
from benchlib.model.units import duration

PRECEDENCE = Precedence.SIDE_EFFECT
LEAST_LOOKUPS = 10
_LOOKUP = re.compile(r"\b(__getattr__|all_kernels|kernel_|set_scalar_arg_dtypes|generate_enqueue)")
"""The functions in which pyopencl sets up the calls of a new kernel, which is most of the cost."""


def suggest(case: Case) -> Iterator[Suggestion]:
    same_kernel = grouped(case.made("kernel"), attrgetter("program", "name")).values()
    many = (same for same in same_kernel if len(same) > LEAST_LOOKUPS)
    again = [made for same in many if safety.can_be_one(case, same) for made in same[1:]]
    for kernels in grouped(again, lambda made: words.inside(made.within)).values():
        names = list(dict.fromkeys(made.name or "" for made in kernels))
        about = topic.of_calls(kernels, names[0])
        parts = case.inside(about.lines)
        ns = sum(p.host_ns for p in parts if p.pyopencl and _LOOKUP.search(p.pyopencl.function))
        launches = case.launches_of(names)
        is_sampled = case.lines and all(p.sampled_without_gil for p in case.snapshot.processes)
        ns = case.covered(ns) if is_sampled else _until_launch_ns(kernels, launches)
        ns = max(ns, savings.without(case, kernels).cost_ns)
        change = (
            f"Keep the kernel in a variable, as in {names[0]} = program.{names[0]} before the loop"
        )
        if are_on_several_threads([*kernels, *launches]):  # A kernel holds its arguments.
            change = "Keep one kernel for each thread, as in a threading.local"
        yield Suggestion(
            about,
            f"{words.listed(names)} {'are' if names[1:] else 'is'} created anew {about.count:,} "
            f"times{about.at}, at {duration(ns / about.count)} each",
            change,
            savings.Saving(ns, partial(Replay.save_before, commands=launches, ns=ns), on_host=True),
            predicted=True,
        )


def _until_launch_ns(kernels: list[ObjectCall], launches: list[Command]) -> int:
    """Without exact samples: each is taken to last as long as a quick one did, up to its launch."""
    called = sorted(launch.called_ns or 0 for launch in launches)
    following = ((made, bisect_left(called, made.end_ns)) for made in kernels)
    gaps = sorted(called[at] - made.start_ns for made, at in following if at < len(called))
    return len(kernels) * gaps[len(gaps) // 10] if gaps else 0
