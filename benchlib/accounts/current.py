"""Asking for the current account, adding to it, and leaving a stretch out of it."""

from __future__ import annotations

from benchlib.accounts.block import BillTo, block_at
from benchlib.accounts.stacks import find_stack
from benchlib.accounts.totals import PAUSE
from benchlib.model.paths import ROOT


def current_account() -> str:
    """The path of the account that is being billed; "" at the root. Hand it to a worker."""
    stack = find_stack()
    return stack.top.totals.path if stack else ROOT


def paused() -> BillTo:
    """Leave a `with` block's time, blocks and commands out, for this thread or task alone."""
    return block_at(PAUSE, None)


def add_work(*, flops: float = 0, nbytes: float = 0) -> None:
    """Declare work done in the current account, from which the table derives rates."""
    flops, nbytes = _amount("flops", flops), _amount("nbytes", nbytes)
    stack = find_stack()
    if stack and not stack.top.totals.paused:
        totals = stack.top.totals.owner
        totals.flops += flops
        totals.nbytes += nbytes


def _amount(name: str, value: float) -> int:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= value < float("inf"):
        raise ValueError(f"{name} must be finite and not negative, not {value!r}")
    return int(round(value))  # noqa: RUF046 - numpy's integers would wrap around
