"""Trials of a captured launch, each of which may take its process with it."""

from __future__ import annotations

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from math import inf, sqrt
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchlib.model.errors import BenchlibError
from benchlib.tuning import trust
from benchlib.tuning.differences import ROUNDING, Difference
from benchlib.tuning.launch import Choice, read_launch
from benchlib.tuning.sizes import Limits

LEAST_GAIN = 1.03

_ENVIRONMENT = {"BENCHLIB": "off", "PYOPENCL_NO_CACHE": "1", "PYOPENCL_BUILD_OPTIONS": ""}
_HOME = Path(__file__).parents[2]
"""`python -m` imports from the folder that it runs in, which must not be the launch's."""


class Failure(BenchlibError):
    """The kernel did not build, was refused, crashed or hung."""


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
    """From times that were taken in turns. It is 1 if a sign test at 1% finds no difference."""
    ratios = sorted(a / b for a, b in zip(old, new, strict=True))
    outliers = max(int((len(ratios) - 2.58 * sqrt(len(ratios))) / 2), 0)
    middle = median(ratios)
    is_noise = ratios[outliers] <= 1 <= ratios[-1 - outliers]
    return 1 if is_noise or 1 / LEAST_GAIN < middle < LEAST_GAIN else middle


class Replayer:
    def __init__(self, folder: Path, patience_s: float) -> None:
        """A trial counts as hung once it has taken `patience_s` more than is to be expected."""
        self.launch = read_launch(folder)
        trust.check(folder, self.launch)
        self._folder, self._patience_s = folder.absolute(), patience_s
        self._process: subprocess.Popen[bytes] | None = None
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
        """The next trial gets a new process."""
        if self._process:
            self._process.kill()
            with suppress(OSError):
                self._process.communicate()
            self._process = None
            self._errors.close()

    def _start(self) -> Baseline:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-W", "ignore", "-m", "benchlib.tuning.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            cwd=_HOME,
            env=os.environ | _ENVIRONMENT,
        )
        arguments = self._folder, self.launch, self._patience_s, self._clears
        baseline: Baseline = self._ask("open", *arguments)
        return baseline

    def _ask(self, method: str, *arguments: object) -> Any:
        if self._process is None:
            self._start()
        assert self._process and self._process.stdin and self._process.stdout
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            answer = Failure(self._cause_of_death(self._process.wait()))
        if isinstance(answer, Failure):
            if not is_unfit(str(answer)):  # After a fault, a GPU's context is useless.
                self.stop()
            raise answer
        return answer

    def _cause_of_death(self, status: int) -> str:
        if status < 0:
            return f"it crashed with {signal.Signals(-status).name}"
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip()
        if hung := re.search(r"^Timeout \((\d+):(\d+):(\d+)", said, re.MULTILINE):
            hours, minutes, seconds = map(int, hung.groups())
            return f"it hung, and was stopped after {3600 * hours + 60 * minutes + seconds} s"
        return said.rpartition("\n")[2] or f"its process ended with status {status}"
