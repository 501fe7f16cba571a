"""A run's kernels and transfers, each summed over all accounts."""

from __future__ import annotations

from benchlib.analysis.latest import cache_latest
from benchlib.model.account import Operation, pool
from benchlib.model.snapshot import Snapshot


@cache_latest
def operations(snapshot: Snapshot) -> tuple[Operation, ...]:
    return pool(op for account in snapshot.accounts for op in account.operations)
