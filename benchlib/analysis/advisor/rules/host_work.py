"""Costly host work with no other cause: a line, a function or, without samples, an account."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from benchlib.analysis.advisor import savings, startup, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import grouped
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.account import Account
from benchlib.model.advice import Evidence
from benchlib.model.calls import Line
from benchlib.model.source import Source, whole_line
from benchlib.model.units import count, duration, share

PRECEDENCE = Precedence.UNEXPLAINED
CHANGE = "Do less there, or do it on the device"


def suggest(case: Case) -> Iterator[Suggestion]:
    if case.graph is None:
        return
    for account in () if case.lines else case.snapshot.accounts[1:]:
        if (account.host_ns or 0) >= case.floor_ns / 2:
            yield _of_account(account)
    taken = startup.context_lines(case) | {where for kind, where in case.cured if kind == "host"}
    lines = [line for at, line in case.lines.items() if at not in taken and not _is_ours(line)]
    lines.sort(key=lambda line: -line.work_ns)
    for (_, function), own in grouped(lines, lambda line: (line.file, line.function)).items():
        if function != "<module>" and 2 * own[0].work_ns < sum(line.work_ns for line in own):
            yield _of_lines(case, own)
        else:
            yield from (_of_lines(case, [line]) for line in own if line.work_ns >= case.floor_ns)


def _is_ours(line: Line) -> bool:
    """Whether it mostly called benchlib, as for a report."""
    ours = (part for part in line.inside if part.innermost and part.innermost.library == "benchlib")
    return 2 * sum(part.host_ns for part in ours) > line.work_ns


def _of_lines(case: Case, lines: list[Line]) -> Suggestion:
    cost_ns, function = sum(line.work_ns for line in lines), lines[0].function
    sources = [Source(line.file, line.line) for line in lines]
    cause = f"{words.who(sources[0])} spends {duration(cost_ns)} on the host"
    if lines[1:]:
        cause = f"The function {function} spends {duration(cost_ns)} on the host"
        cause += f", over {len(lines)} lines, the most{words.at(sources[0])}"
    for what, ns in _parts(case, sources).most_common(1):
        if 3 * ns >= cost_ns > 0:
            cause += f", {share(min(ns, cost_ns), cost_ns)} of it in {what}"
    in_libraries_ns = sum(part.host_ns for part in case.inside(sources))
    change = "Call it less often, or on less data" if 2 * in_libraries_ns > cost_ns else CHANGE
    saving = savings.Saving(cost_ns, lambda replay: replay.remove_lines(lines))
    about = topic.Topic(function, 0, sources, Evidence(source=sources[0]))
    return Suggestion(about, cause, change, saving)


def _parts(case: Case, sources: list[Source]) -> Counter[str]:
    """The time of these lines in making and releasing objects, and in libraries' functions."""
    parts = Counter[str]()
    calls = (call for call in case.timeline.objects if whole_line(call.source) in sources)
    for (kind, made), own in grouped(calls, lambda call: (call.kind, call.made)).items():
        doing = f"{'making' if made else 'releasing'} {count(len(own), kind)}"
        parts[doing] = sum(map(savings.own_ns, own))
    for part in case.inside(sources):
        if place := part.library or part.pyopencl or part.innermost:
            parts[words.library_place(place)] += part.host_ns
    return parts


def _of_account(account: Account) -> Suggestion:
    about, host_ns = topic.of_account(account), account.host_ns or 0
    cause = f"{account.path}{about.at} spends {duration(host_ns)} on the host"
    saving = savings.Saving(host_ns, lambda replay: replay.shorten_accounts({account.path: 1}))
    return Suggestion(about, cause, f"{CHANGE} (reset(sample=True) finds the line)", saving)
