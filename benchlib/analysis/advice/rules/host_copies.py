"""Buffers are made with COPY_HOST_PTR again and again."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advice.case import Case
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.model.advice import Evidence
from benchlib.model.units import count

PRECEDENCE = Precedence.FASTER


def suggest(case: Case) -> Iterator[Suggestion]:
    # Where single buffers are known, the rules on uploads and allocations can say more.
    change = None if case.timeline.objects else "Make it once, and refill it only with new data"
    for account in case.snapshot.accounts:
        if account.host_copies > 1:
            cost_ns, number = account.host_copy_ns, account.host_copies
            yield Suggestion(
                Finding("host copies", account.path, cost_ns, number, account.source),
                f"{account.path or 'The program'} makes a buffer with COPY_HOST_PTR "
                f"{count(number, 'time')}",
                change,
                cures={("host", account.path)},
                evidence=Evidence("block", account=account.path),
            )
