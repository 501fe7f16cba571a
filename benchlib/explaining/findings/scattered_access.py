"""Accesses whose addresses come from data or a hash, and jump about."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor.words import listed
from benchlib.explaining.case import Case
from benchlib.explaining.findings.strided_access import LEAST_WASTE, is_ordered
from benchlib.explaining.redirecting import redirected
from benchlib.explaining.suspect import Suspect
from benchlib.model.units import scaled

KIND = "scattered access"
CACHED_BYTES = 1 << 17
"""A table of this size stays in the nearest caches, in whatever order it is read."""


def suspect(case: Case) -> Iterator[Suspect]:
    found = [
        access
        for access in case.busy("global")
        if case.pattern(access).waste >= LEAST_WASTE
        and len(case.totals[access].extent) > CACHED_BYTES
        and not is_ordered(case, access)
    ]
    if found:
        first = found[0]
        yield Suspect(
            KIND,
            [access.line for access in found],
            f"{listed(map(case.quoted, found))} {'jump' if found[1:] else 'jumps'} about in "
            f"{scaled(len(case.totals[first].extent), 'B')}, so that neighbouring work items "
            f"fetch {case.pattern(first).waste:.0f} times the memory that they use",
            f"Sort the indices, or order {first.names} so that neighbours use elements that lie "
            "together",
            redirected(case, found),
        )
