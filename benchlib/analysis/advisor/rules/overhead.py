"""benchlib's own cost falsifies an account's time."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import MATERIAL_NS, Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence, Finding

PRECEDENCE = Precedence.FASTER
LEAST_SHARE = 0.1
"""Of the account's own time."""


def suggest(case: Case) -> Iterator[Suggestion]:
    # Without benchlib, a program that has no blocks has no such cost to remove.
    for account in case.snapshot.accounts[1:]:
        if account.overhead_ns >= max(LEAST_SHARE * (account.self_ns or 0), MATERIAL_NS):
            path, source = account.path, account.source
            yield Suggestion(
                Finding("overhead", path, account.overhead_ns, account.calls, source),
                f"Some of {path}{words.at(source)} is benchlib's own cost",
                "Use fewer and longer blocks there",
                evidence=Evidence("block", account=path),
            )
