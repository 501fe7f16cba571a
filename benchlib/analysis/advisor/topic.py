"""What a piece of advice is about: its lines, its spans on the timeline, and the costs in it."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from operator import attrgetter
from statistics import mode

import attrs

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.grouping import Call, lines_of
from benchlib.model.account import Account, Operation
from benchlib.model.advice import Evidence
from benchlib.model.source import Source, whole_line
from benchlib.model.timeline import Command, ObjectCall, Wait

Cost = tuple[str, Hashable]
"""Something that only one piece of advice may be about: "kernel" and its name; "host" and a line or
an account; or a line with "wait", "build", a transfer's name or a kind of object before it."""
_BUILDING = ("build", "compile", "link_program")


@attrs.frozen
class Topic:
    subject: str
    count: int
    """As in a `Finding`."""
    lines: Sequence[Source]
    evidence: Evidence = Evidence()
    costs: Collection[Cost] = ()
    accounts: Collection[str] = ()
    inside: str = ""
    """A phrase that names the library which made most of the calls, if one did."""

    @property
    def at(self) -> str:
        return words.at(*self.lines) + self.inside


def cost_of(call: Call) -> Cost:
    line = whole_line(call.source)
    if isinstance(call, Wait):
        return "build" if call.call in _BUILDING else "wait", line
    if isinstance(call, ObjectCall):
        return call.kind, line
    return ("kernel", call.name) if call.kind == "kernel" else (call.name, line)


def costs_of(calls: Iterable[Call]) -> set[Cost]:
    alike = {(id(c.source), c.call if isinstance(c, Wait) else c.name or c.kind): c for c in calls}
    return set(map(cost_of, alike.values()))


def of_calls(calls: Sequence[Call], subject: str | None = None) -> Topic:
    """The subject is by default the first one's account."""
    lines, first, accounts = lines_of(calls), calls[0], set(map(attrgetter("account"), calls))
    evidence = Evidence(source=lines[0] if len(lines) == 1 else None)
    if isinstance(first, Command):
        names = set(map(attrgetter("name"), calls))
        name = None if len(names) > 1 else first.name
        account = None if len(accounts) > 1 else first.account or None
        evidence = Evidence("command", name, account, evidence.source)
    elif isinstance(first, Wait):
        evidence = attrs.evolve(evidence, spans="compiling" if first.call in _BUILDING else "wait")
    inside = words.inside(mode(map(attrgetter("within"), calls)))
    subject = first.account if subject is None else subject
    return Topic(subject, len(calls), lines, evidence, costs_of(calls), accounts, inside)


def of_operation(op: Operation, count: int, commands: Sequence[Command] = ()) -> Topic:
    """So many of its commands, of which the timeline has these."""
    if commands:
        return attrs.evolve(of_calls(commands, op.name), count=count)
    evidence = Evidence("command", op.name)
    return Topic(op.name, count, lines_of([op]), evidence, {("kernel", op.name)})


def of_account(account: Account) -> Topic:
    path, lines = account.path, [line] if (line := whole_line(account.source)) else []
    return Topic(path, account.calls, lines, Evidence("block", account=path), {("host", path)})
