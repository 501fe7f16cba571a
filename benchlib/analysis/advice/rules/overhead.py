"""benchlib's own cost falsifies an account's time."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advice import words
from benchlib.analysis.advice.case import Case
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.model.advice import Evidence

PRECEDENCE = Precedence.FASTER
LEAST_SHARE = 0.1
"""Of the account's own time."""
LEAST_NS = 1_000_000


def suggest(case: Case) -> Iterator[Suggestion]:
    least_ns = max(LEAST_NS, (case.snapshot.billed_ns or 0) // 100)
    for account in case.snapshot.accounts:
        if account.overhead_ns >= LEAST_SHARE * (account.self_ns or 0):
            yield Suggestion(
                Finding(
                    "overhead", account.path, account.overhead_ns, account.calls, account.source
                ),
                f"Some of {account.path}{words.at(account.source)} is benchlib's own cost",
                # Without benchlib, an unedited program has no such cost to remove.
                "Use fewer and longer blocks there" if account.path else None,
                evidence=Evidence("block", account=account.path),
                least_ns=least_ns,
            )
