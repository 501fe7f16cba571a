"""Many transfers are so small that they cost their latency, and not their bytes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from statistics import median

from benchlib.analysis.advice import words
from benchlib.analysis.advice.case import (
    MANY,
    Case,
    Lines,
    call_ns,
    command_costs,
    grouped,
    host_costs,
    line_of,
    lines_of,
)
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.model.account import Account
from benchlib.model.advice import Evidence
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.source import Source
from benchlib.model.timeline import Command
from benchlib.model.units import duration, scaled

PRECEDENCE = Precedence.FEWER
TINY_BYTES = 16_384


def suggest(case: Case) -> Iterator[Suggestion]:
    # One large transfer would hide many tiny ones in the totals, but not on the timeline.
    tiny = (command for command in case.transfers if (command.nbytes or TINY_BYTES) < TINY_BYTES)
    by_account = grouped(tiny, lambda command: command.account)
    for account in case.snapshot.accounts:
        single = by_account.get(account.path, [])
        by_line = grouped(single, line_of)
        commands = [c for same in by_line.values() if len(same) >= MANY / 4 for c in same]
        if len(commands) >= MANY:
            yield _of_commands(case, account, commands)
        elif not single:
            yield from _of_totals(case, account)


def _of_commands(case: Case, account: Account, commands: list[Command]) -> Suggestion:
    ids = {command.id for command in commands}
    waits = [wait for wait in case.timeline.waits if wait.after and wait.after[0] in ids]
    latency_ns = sum(w.end_ns - w.start_ns - sum(b.wait_ns for b in w.blames) for w in waits)
    waited = {wait.after[0] for wait in waits if wait.call != "wait"}
    calls = (c for c in commands if c.id not in waited)
    cost_ns = latency_ns + sum(command.duration_ns for command in commands)
    cost_ns += sum(call_ns(c) for c in calls)

    first, last = commands[0].called_ns or 0, commands[-1].called_ns or 0
    between = sum(first < (launch.called_ns or 0) < last for launch in case.launches)
    interleaved = between > len(commands) / 10
    lines, names = lines_of(commands), {command.name for command in commands}
    size = scaled(median(command.nbytes or 0 for command in commands), "B")
    change = "Gather them into one transfer, or a few larger ones"
    if interleaved and names == {DOWNLOAD}:
        change = "Gather the values in a buffer on the device, and read it in fewer transfers"
    elif interleaved and names == {UPLOAD}:
        change = "Pass such values as arguments, or gather them into one transfer before the loop"
    return Suggestion(
        Finding("tiny transfers", account.path, cost_ns, len(commands), lines.first),
        f"{words.copies(len(commands), names)} of {size}{words.at(*lines)}{words.inside(commands)} "
        f"take {duration(cost_ns / len(commands))} each, however little they move",
        change,
        lambda trial: trial.remove(commands[:-1]),
        "at most" if interleaved else "predicted",
        command_costs(commands) | host_costs(commands) - case.cured,
        Evidence("command", source=lines.sole, account=account.path),
        lines,
    )


def _of_totals(case: Case, account: Account) -> Iterator[Suggestion]:
    transfers = (op for op in account.operations if op.kind == "transfer")
    tiny = [op for op in transfers if op.nbytes is not None and op.nbytes < TINY_BYTES * op.count]
    number = sum(op.count for op in tiny)
    if number < MANY or account.coverage.missing:
        return
    # Waiting that no other command explains is the transfers' round trips.
    explained_ns = account.unexplained_ns + sum(
        blame.wait_ns
        for blame in case.snapshot.blames
        if blame.account == account.path
        and (blame.enqueued_in != account.path or all(blame.name != op.name for op in tiny))
    )
    round_trips_ns = ((account.wait_ns or 0) - explained_ns) * number // max(number, account.waits)
    cost_ns = max(round_trips_ns, sum(op.device_ns for op in tiny))
    by_line = sum((Counter(op.sources) for op in tiny), Counter[Source]())
    lines = Lines(line for line, _ in by_line.most_common())
    yield Suggestion(
        Finding("tiny transfers", account.path, cost_ns, number, lines.first),
        f"{words.copies(number, {op.name for op in tiny})}{words.at(*lines)} are so small that "
        "each costs only its latency",
        "Gather them into fewer, larger ones, or leave the data on the device",
        evidence=Evidence("command", account=account.path),
        sources=lines,
    )
