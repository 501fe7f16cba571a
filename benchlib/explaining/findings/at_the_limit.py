"""The kernel takes hardly longer than one that only moves its bytes."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.explaining.case import Case
from benchlib.explaining.suspect import Finding

KIND = "at the limit"
NEAR = 0.8
"""The least share of the limit."""


def find(case: Case, share_of_limit: float) -> Iterator[Finding]:
    if share_of_limit >= NEAR:
        busiest = sorted(case.busy("global"), key=lambda access: -case.totals[access].bytes)
        yield Finding(
            KIND,
            list(dict.fromkeys(access.line for access in busiest[:3])),
            "It already moves memory about as fast as this device can. Only fewer bytes help: "
            "smaller types, or one kernel that does the work of this one and the next.",
        )
