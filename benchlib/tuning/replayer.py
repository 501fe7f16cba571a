"""Trials of a captured launch. After one that crashes or hangs, the next gets a new process."""

from __future__ import annotations

from math import inf, sqrt
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchlib.hardware.isolated import Failure, Isolated
from benchlib.tuning import trust
from benchlib.tuning.differences import ROUNDING, Difference
from benchlib.tuning.launch import Choice, read_launch
from benchlib.tuning.sizes import Limits

LEAST_GAIN = 1.03

_HOME = Path(__file__).parents[2]
"""`python -m` imports from the folder that it runs in, which must not be the launch's."""


class Baseline(NamedTuple):
    """What running the original has shown."""

    device: str
    limits: Limits
    noise: Difference | None
    """Between two of its own runs."""
    from_program: Difference | None
    """Between its results and those that it gave in the program, beyond that noise."""
    has_effect: bool

    @property
    def is_erratic(self) -> bool:
        return self.noise is not None and self.noise.relative > ROUNDING


class Trial(NamedTuple):
    choice: Choice
    duration_ns: float
    """Infinite if it was not timed."""
    difference: Difference | None = None
    failure: str | None = None

    @property
    def agrees(self) -> bool:
        return self.difference is None and self.failure is None


def is_unfit(failure: str) -> bool:
    """Whether the driver only refused the size, as it does for a kernel with many registers."""
    return "INVALID_WORK_" in failure or "NDRangeKernel failed: OUT_OF_RESOURCES" in failure


def speedup(old: list[int], new: list[int]) -> float:
    """The median ratio of times taken in turns, or 1 if a sign test at 1% finds no difference."""
    ratios = sorted(a / b for a, b in zip(old, new, strict=True))
    outliers = max(int((len(ratios) - 2.58 * sqrt(len(ratios))) / 2), 0)
    middle = median(ratios)
    is_noise = ratios[outliers] <= 1 <= ratios[-1 - outliers]
    return 1 if is_noise or 1 / LEAST_GAIN < middle < LEAST_GAIN else middle


class Replayer:
    """Runs one captured launch with any choice of sizes, options and source."""

    def __init__(self, folder: Path, patience_s: float) -> None:
        """A trial counts as hung once it has taken `patience_s` more than is to be expected."""
        self.launch = read_launch(folder)
        trust.check(folder, self.launch)
        self._folder, self._patience_s = folder.absolute(), patience_s
        self._worker: Isolated | None = None
        self._clears = True

    def __enter__(self) -> Replayer:
        try:
            try:
                self.baseline = self._start()
            except Failure:  # The kernel may not bear zeros in place of its old results.
                self._clears = False
                self.baseline = self._start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def trial(self, choice: Choice, *, thorough: bool = False) -> Trial:
        try:
            trial: Trial = self._ask("trial", choice, thorough)
        except Failure as failure:
            return Trial(choice, inf, None, str(failure))
        return trial

    def race(self, choices: list[Choice], seconds: float) -> list[list[int]]:
        durations: list[list[int]] = self._ask("race", choices, seconds)
        return durations

    def stop(self) -> None:
        """Ends the worker's process. The next trial starts a new one."""
        if self._worker:
            self._worker.close()
            self._worker = None

    def _start(self) -> Baseline:
        self._worker = Isolated("benchlib.tuning.worker", _HOME, PYOPENCL_BUILD_OPTIONS="")
        arguments = self._folder, self.launch, self._patience_s, self._clears
        baseline: Baseline = self._ask("open", *arguments)
        return baseline

    def _ask(self, method: str, *arguments: object) -> Any:
        if self._worker is None:
            self._start()
        assert self._worker
        try:
            return self._worker.call(method, *arguments)
        except Failure as failure:
            if not is_unfit(str(failure)):  # After a fault, a GPU's context is useless.
                self.stop()
            raise
