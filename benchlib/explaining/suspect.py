"""A pattern that may cost time, and the experiments that can tell whether it does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchlib.tuning.launch import Choice


class Experiment(NamedTuple):
    """A launch that is rid of one cost. Its results may be nonsense: only its time counts."""

    choice: Choice
    fixed_ns: Callable[[float, float], float] = lambda original_ns, own_ns: own_ns
    """The time of the fixed kernel, from the original's and the experiment's own."""
    must_agree: bool = False
    is_partial: Callable[[float], bool] = lambda speedup: False
    """Whether a real fix may well gain more than this."""
    is_mixed: bool = False
    """It is rid of other costs too, so it can only clear a suspect."""


class Suspect(NamedTuple):
    kind: str
    lines: Sequence[int]
    """The most telling comes first."""
    evidence: str
    change: str
    experiments: Sequence[Experiment] = ()
    """The one that gains most gives the price."""
    least_speedup: float = 1.15
    """Below this, it is dropped."""


class Finding(NamedTuple):
    kind: str
    lines: list[int]
    text: str
    speedup: float | None = None
    """The most that a fix may gain, as measured."""
