"""Start-up: the imports, the first context and the first builds, which every run has."""

from __future__ import annotations

import re

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import MATERIAL_NS, Case
from benchlib.analysis.advisor.grouping import lines_of
from benchlib.model.source import Source
from benchlib.model.units import duration

_FINDS_DEVICES = re.compile(r"\b(get_platforms|get_devices|create_some_context|choose_devices)\b")


def context_lines(case: Case) -> set[Source]:
    """The lines that load the drivers and make the first context."""
    contexts = case.made("context")
    found = {where for where, line in case.lines.items() if _FINDS_DEVICES.search(line.text or "")}
    # A library may make its context on the way to other work, and that line is not all start-up.
    found.update(lines_of(call for call in contexts[:1] if not words.inside(call.within)))
    return found - set(lines_of(contexts[2:]))


def _compiling_ns(case: Case) -> int:
    """The time in builds and in compiling at launch, without that of repeated builds."""
    snapshot = case.snapshot
    all_ns = sum(op.warmup_ns for op in case.operations)
    all_ns += sum(account.build_ns or 0 for account in snapshot.accounts)
    return all_ns - sum(build.repeat_ns for build in snapshot.builds)


def sentence(case: Case) -> str | None:
    """What the report says of start-up. Call it after the ranking, which may take the builds."""
    snapshot = case.snapshot
    if len(snapshot.processes) != 1:
        return None
    lines = [case.lines[where] for where in context_lines(case) if where in case.lines]
    built_ns = _compiling_ns(case)
    if case.graph:  # A driver can compile a first launch while the program goes on.
        path = case.graph.path_ns
        built_ns = min(built_ns, sum(path[each] for each in path if each.role == "compiling"))
    parts = {
        "imports": sum(line.import_ns for line in snapshot.lines),
        "the first context": sum(line.work_ns + line.asleep_ns for line in lines),
        "compiling": 0 if any(kind == "build" for kind, _ in case.cured) else built_ns,
    }
    whole_ns, elapsed_ns = sum(parts.values()), snapshot.elapsed_ns or 0
    if whole_ns < max(10 * MATERIAL_NS, elapsed_ns / 10):
        return None
    large = {name: ns for name, ns in parts.items() if ns >= whole_ns / 10}
    named = (f"{name} {duration(ns)}" if len(large) > 1 else name for name, ns in large.items())
    return f"Start-up takes {duration(whole_ns)}: {', '.join(named)}."
