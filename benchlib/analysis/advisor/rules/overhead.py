"""benchlib's own cost falsifies an account's time."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from benchlib.analysis.advisor import savings, topic
from benchlib.analysis.advisor.case import MATERIAL_NS, Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion

PRECEDENCE = Precedence.FASTER
LEAST_SHARE = 0.1
"""Of the account's own time."""


def suggest(case: Case) -> Iterator[Suggestion]:
    # Without benchlib, a program that has no blocks has no such cost to remove.
    for account in case.snapshot.accounts[1:]:
        if account.overhead_ns >= max(LEAST_SHARE * (account.self_ns or 0), MATERIAL_NS):
            about = attrs.evolve(topic.of_account(account), costs=())
            cause = f"Some of {account.path}{about.at} is benchlib's own cost"
            saving = savings.Saving(account.overhead_ns)
            yield Suggestion(about, cause, "Use fewer and longer blocks there", saving)
