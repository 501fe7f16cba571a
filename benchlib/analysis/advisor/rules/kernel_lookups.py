"""One kernel of one program is created again and again, as `program.name` does each time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, grouped, lines_of
from benchlib.analysis.advisor.objects import calls_ns, lives, objects_cured
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.advice import Evidence, Finding
from benchlib.model.source import LibraryLine, Source
from benchlib.model.units import count, duration

PRECEDENCE = Precedence.SIDE_EFFECT
LEAST_LOOKUPS = 10


def suggest(case: Case) -> Iterator[Suggestion]:
    same_kernel = grouped(lives(case, "kernel"), lambda k: (k.made.program, k.made.name))
    again = [life for same in same_kernel.values() if same[LEAST_LOOKUPS:] for life in same[1:]]
    for library, kernels in grouped(again, lambda life: words.inside([life.made])).items():
        made = [life.made for life in kernels]
        lines, names = lines_of(made), list(dict.fromkeys(call.name or "" for call in made))
        cost_ns = max(_lookups_ns(case, lines), calls_ns(kernels))
        launches = [launch for name in names for launch in case.by_name.get(name, ())]
        yield Suggestion(
            Finding("kernel lookups", names[0], cost_ns, len(made), lines.first),
            f"{words.listed(names)} {'are' if names[1:] else 'is'} created anew "
            f"{count(len(made), 'time')}{words.at(*lines)}{library}, "
            f"at {duration(cost_ns / len(made))} each",
            f"Keep the kernel in a variable, as in {names[0]} = program.{names[0]} before the loop",
            partial(Replay.save_before, commands=launches, ns=cost_ns),
            "predicted",
            objects_cured(kernels),
            Evidence("command", names[0]),
            lines,
        )


def _lookups_ns(case: Case, lines: list[Source]) -> int:
    """The sampled time in which pyopencl set up calls of new kernels, which is most of the cost."""
    parts = (part for line in lines if line in case.lines for part in case.lines[line].inside)
    return case.covered(sum(part.host_ns for part in parts if _is_lookup(part.pyopencl)))


def _is_lookup(entry: LibraryLine | None) -> bool:
    function = entry.function.rpartition(".")[2] if entry else ""
    return function in ("__getattr__", "all_kernels") or function.startswith(
        ("kernel_", "set_scalar_arg_dtypes", "generate_enqueue")
    )
