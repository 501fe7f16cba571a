"""One change to a program, with its reason and what it would gain."""

from __future__ import annotations

from typing import Literal

import attrs

from benchlib.model.optional import optional
from benchlib.model.source import Source
from benchlib.model.units import duration

Basis = Literal["predicted", "at most"]


@attrs.frozen
class Evidence:
    """Which spans of the timeline show the cause. A field that is None matches any."""

    spans: Literal["command", "wait", "compiling", "block", "host"] = "host"
    name: str | None = None
    """Of a kernel or transfer."""
    account: str | None = None
    source: Source | None = None


@attrs.frozen
class Finding:
    """A mistake that advice is about, and what it costs."""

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
class Advice:
    """One edit. `text` is what the report says of it."""

    kind: str
    sources: tuple[Source, ...]
    """The lines to look at, the costliest first."""
    gain_ns: int
    """How much shorter the run would be."""
    basis: Basis
    """"predicted" by a replay with this very change, or "at most", with the cost made free."""
    cause: str
    change: str
    evidence: Evidence = Evidence()
    before_ns: int | None = None
    """The time that the gain comes off: the run's, or that of the part that the timeline kept."""
    partial: bool = False
    half_gain_ns: int | None = None
    """Of something that cannot be free: the gain from twice the speed."""
    finding: Finding | None = optional(None)
    """None for work that is costly, but no mistake."""

    @property
    def text(self) -> str:
        if self.before_ns is None:
            return f"{self.cause}. {self.change}: at most {duration(self.gain_ns)} to gain."
        before = ("the last " if self.partial else "") + duration(self.before_ns)
        hedge = "about" if self.basis == "predicted" else "at best"
        after = duration(self.before_ns - self.gain_ns)
        if self.half_gain_ns is not None:
            hedge = f"{duration(self.before_ns - self.half_gain_ns)} at twice the speed, {hedge}"
        return f"{self.cause}. {self.change}: {before} → {hedge} {after}."
