"""What is asked of the worker's process, what it answers, and what its timings prove."""

from __future__ import annotations

from math import sqrt
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

from benchlib.tuning.differences import Difference
from benchlib.tuning.launch import Choice, Launch
from benchlib.tuning.sizes import Limits

FEW_ROUNDS, ENOUGH_ROUNDS = 3, 8
"""Of a race: the least for a slow kernel, and the least that a sign test at 1% needs."""
PLAIN_GAIN, LEAST_GAIN = 1.25, 1.03
"""What each of few rounds must show, and what the median of enough must."""
MORE_RACES = 3
"""At most, while a gain is hidden."""

Scrambling = Literal["none", "outputs", "floats", "all"]
"""Which of the buffers that the kernel may write start with other values than in the program:
those that it never reads, those and the ones with floats, or all."""


class Input(NamedTuple):
    folder: Path
    launch: Launch
    is_main: bool
    scrambling: Scrambling = "none"
    reference: Choice | None = None
    """What trials are compared with, if not the original."""


class Baseline(NamedTuple):
    """What running the original on an input has shown."""

    device: str
    is_own_device: bool
    """The one that the program used."""
    limits: Limits
    duration_ns: int
    noise: Difference | None = None
    """Between two of its own runs."""
    is_erratic: bool = False
    """That is more than rounding, so such a buffer is not compared."""
    overrun: Difference | None = None
    """Its own write outside a buffer. That buffer's guards are not compared."""
    from_program: Difference | None = None
    """Of the results that it gave in the program, beyond that noise."""
    has_effect: bool = True
    unscrambled: tuple[str, ...] = ()
    """The buffers that it may write, and that start as in the program."""


class Trial(NamedTuple):
    choice: Choice
    duration_ns: float
    """Infinite if it was not timed."""
    difference: Difference | None = None
    failure: str | None = None

    @property
    def agrees(self) -> bool:
        return self.difference is None and self.failure is None


def speedup(old: list[int], new: list[int]) -> float:
    """The median ratio of times taken in turns, or 1 if the difference may be noise."""
    ratios = sorted(a / b for a, b in zip(old, new, strict=True))
    outliers = max(int((len(ratios) - 2.58 * sqrt(len(ratios))) / 2), 0)
    middle, margin = median(ratios), 1 if len(ratios) >= ENOUGH_ROUNDS else PLAIN_GAIN
    is_noise = ratios[outliers] <= margin and ratios[-1 - outliers] >= 1 / margin
    return 1 if is_noise or 1 / LEAST_GAIN < middle < LEAST_GAIN else middle


def is_gain_hidden(old: list[int], new: list[int]) -> bool:
    """Among few rounds, one disturbed one makes any gain pass for noise."""
    return speedup(old, new) == 1 and median(old) > PLAIN_GAIN * median(new)
