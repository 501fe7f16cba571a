"""Costly host work with no other cause: a line, a function or, without samples, an account."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

from benchlib.analysis.advisor import startup, words
from benchlib.analysis.advisor.case import Case, grouped, line_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.advice import Evidence, Finding
from benchlib.model.calls import Line
from benchlib.model.source import LibraryLine, Source
from benchlib.model.units import count, duration, share

PRECEDENCE = Precedence.UNEXPLAINED
CHANGE = "Do less there, or do it on the device"


def suggest(case: Case) -> Iterator[Suggestion]:
    if case.graph is None:
        return
    if not case.lines:
        yield from _of_accounts(case)
    taken = startup.context_lines(case) | {where for kind, where in case.cured if kind == "host"}
    lines = [
        line for where, line in case.lines.items() if where not in taken and not _is_ours(line)
    ]
    lines.sort(key=lambda line: -line.work_ns)
    for (_, function), own in grouped(lines, lambda line: (line.file, line.function)).items():
        whole_ns = sum(line.work_ns for line in own)
        if function != "<module>" and 2 * own[0].work_ns < whole_ns:
            yield _of_lines(case, own)
        else:
            yield from (_of_lines(case, [line]) for line in own if line.work_ns >= case.floor_ns)


def _is_ours(line: Line) -> bool:
    """Whether it mostly called benchlib, as for a report."""
    ours = (part for part in line.inside if part.innermost and part.innermost.library == "benchlib")
    return 2 * sum(part.host_ns for part in ours) > line.work_ns


def _of_lines(case: Case, lines: list[Line]) -> Suggestion:
    cost_ns, first = sum(line.work_ns for line in lines), lines[0]
    sources = [Source(line.file, line.line) for line in lines]
    in_libraries_ns = sum(part.host_ns for line in lines for part in line.inside)
    if lines[1:]:
        cause = (
            f"The function {first.function} spends {duration(cost_ns)} on the host, over "
            f"{len(lines)} lines, the most{words.at(sources[0])}"
        )
    else:
        cause = f"{words.who(sources[0])} spends {duration(cost_ns)} on the host"
    return Suggestion(
        Finding("host work", first.function, cost_ns, 0, sources[0]),
        cause + (_making_objects(case, sources, cost_ns) or _mostly_in(lines, cost_ns)),
        "Call it less often, or on less data" if 2 * in_libraries_ns > cost_ns else CHANGE,
        partial(Replay.remove_lines, lines=lines),
        cures={("host", source) for source in sources},
        evidence=Evidence(source=sources[0]),
        sources=sources,
    )


def _making_objects(case: Case, sources: list[Source], cost_ns: int) -> str:
    calls = (call for call in case.timeline.objects if line_of(call) in sources)
    for (kind, made), own in grouped(calls, lambda call: (call.kind, call.made)).items():
        if 2 * (ns := sum(call.end_ns - call.start_ns for call in own)) >= cost_ns:
            doing = f"{'making' if made else 'releasing'} {count(len(own), kind)}"
            return f", {share(min(ns, cost_ns), cost_ns)} of it in {doing}"
    return ""


def _mostly_in(lines: list[Line], cost_ns: int) -> str:
    """The library's function that has much of the time, or else the library that has most."""
    places: Counter[LibraryLine] = Counter()
    libraries: Counter[str] = Counter()
    for part in (part for line in lines for part in line.inside):
        if place := part.library or part.pyopencl or part.innermost:
            places[place] += part.host_ns
            libraries[place.library] += part.host_ns
    for place, ns in places.most_common(1):
        if 3 * ns >= cost_ns:
            return f", {share(ns, cost_ns)} of it in {words.library_place(place)}"
    for library, ns in libraries.most_common(1):
        if 2 * ns >= cost_ns:
            return f", {share(ns, cost_ns)} of it in {library}"
    return ""


def _of_accounts(case: Case) -> Iterator[Suggestion]:
    for account in case.snapshot.accounts:
        if account.path and account.host_ns:
            yield Suggestion(
                Finding("host work", account.path, account.host_ns, account.calls, account.source),
                f"{account.path}{words.at(account.source)} spends {duration(account.host_ns)} "
                "on the host",
                f"{CHANGE} (reset(sample=True) finds the line)",
                partial(Replay.shorten_accounts, shares={account.path: 1}),
                cures={("host", account.path)},
                evidence=Evidence("block", account=account.path),
            )
