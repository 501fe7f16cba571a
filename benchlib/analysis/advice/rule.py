"""What a rule is: a file in `rules/` with a `PRECEDENCE`, and a `suggest` that reads a `Case`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from enum import IntEnum, auto
from typing import Protocol

import attrs

from benchlib.analysis.advice.case import Case, Cost
from benchlib.analysis.advice.trial import Trial
from benchlib.model.advice import Basis, Evidence
from benchlib.model.source import Source


class Precedence(IntEnum):
    """Where two rules explain one cost, the earlier keeps it."""

    ROOT_CAUSE = auto()
    """It brings other needless work with it."""
    NEEDLESS = auto()
    SIDE_EFFECT = auto()
    """Needless too, but often the result of something else that is."""
    FEWER = auto()
    FASTER = auto()
    TOO_MANY = auto()
    """From here on, a cost is merely dear. It is no finding, and since it cannot be free, it ranks
    by the gain from twice the speed."""
    UNEXPLAINED = auto()


@attrs.frozen
class Finding:
    """One material cost."""

    kind: str
    subject: str
    """An account, a kernel or transfer, or for builds the program's kernels."""
    cost_ns: int
    count: int
    """Of builds, commands, waits, objects, or the account's calls."""
    source: Source | None = None
    factor: float | None = None
    """How many times as slow as it could be, or for a drift as it was."""


@attrs.frozen
class Suggestion:
    finding: Finding
    cause: str
    """A sentence without its full stop, like `change`."""
    change: str | None
    """None for a finding that is not worth a place in the report."""
    edit: Callable[[Trial], None] | None = None
    """Makes the change in a replay. Without one, the gain is at most the finding's cost."""
    basis: Basis = "at most"
    cures: Collection[Cost] = ()
    evidence: Evidence = Evidence()
    sources: Collection[Source] = ()
    """If there are more than the finding's."""
    gain_ns: int | None = None
    """In elapsed time, where the rule can tell it without a replay."""
    least_ns: int | None = None
    """The cost from which it is a finding, if not the usual share of the run."""


class Rule(Protocol):
    PRECEDENCE: Precedence

    def suggest(self, case: Case) -> Iterable[Suggestion]: ...
