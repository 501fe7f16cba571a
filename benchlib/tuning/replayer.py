"""Trials of a captured launch. After one that crashes or hangs, the next gets a new process."""

from __future__ import annotations

from contextlib import closing
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from benchlib.hardware.isolated import Failure, Isolated
from benchlib.runtime.drivers import driver_settings
from benchlib.tuning import trust
from benchlib.tuning.differences import Difference
from benchlib.tuning.launch import Choice, read_launch, read_others
from benchlib.tuning.trials import Baseline, Input, Trial

LEAST_LIMIT_S = 1

_Self = TypeVar("_Self", bound="Replayer")
_HOME = Path(__file__).parents[2]
"""`python -m` imports from the folder that it runs in, which must not be the launch's."""


def is_unfit(failure: str) -> bool:
    """Whether the driver only refused the size, as it does for a kernel with many registers."""
    return "INVALID_WORK_" in failure or "NDRangeKernel failed: OUT_OF_RESOURCES" in failure


def list_devices() -> list[str]:
    """As PYOPENCL_CTX names them."""
    with closing(Isolated("benchlib.tuning.worker", _HOME, **driver_settings())) as worker:
        return list(worker.call("devices"))


class Replayer:
    """Runs a folder's launches with any choice of sizes, options and source."""

    WORKER = "benchlib.tuning.worker"

    def __init__(
        self, folder: Path, patience_s: float, tolerance: float = 0, device: str | None = None
    ) -> None:
        """A trial counts as hung once it has taken `patience_s` more than is to be expected."""
        self.launch = read_launch(folder)
        trust.check(folder, self.launch)
        self.main = self.input = Input(folder.absolute(), self.launch, is_main=True)
        self.others = [
            Input(path.absolute(), launch.with_program_of(self.launch), is_main=False)
            for path, launch in read_others(folder).items()
        ]
        for other in self.others:
            if other.launch.program in self.launch.other_builds:
                trust.check(other.folder, other.launch)
        self._patience_s, self._tolerance, self._device = patience_s, tolerance, device
        self._worker: Isolated | None = None
        self.restart_s, self._settings = 0.0, dict[str, str]()

    def __enter__(self: _Self) -> _Self:
        try:
            self.baseline = self.open(self.main)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def open(self, given: Input) -> Baseline:
        """Later trials start from this input."""
        self.input, is_new, started = given, self._worker is None, monotonic()
        if is_new:
            settings = driver_settings() | {"PYOPENCL_BUILD_OPTIONS": ""}
            settings |= trust.environment(self.launch) if self._device is None else {}
            self._worker = Isolated(self.WORKER, _HOME, **settings | self._settings)
            self.ask("start", self.main.folder, self.launch, self._device, self._tolerance)
        # The original may not bear a scrambled input.
        slack_s = 10 * self.baseline.duration_ns / 1e9 if given.scrambling != "none" else 0
        began = monotonic()
        baseline: Baseline = self.ask("open", given, self._patience_s + slack_s)
        self.opening_s = monotonic() - began
        if is_new:
            self.restart_s = monotonic() - started
        return baseline

    def trial(self, choice: Choice, slow_ns: float = inf, *, thorough: bool = False) -> Trial:
        """One that takes longer than `slow_ns` is run only once, and is stopped when it has taken
        as much more as a new process would."""
        limit_s = slow_ns / 1e9 + max(self.restart_s, LEAST_LIMIT_S)
        limit_s = limit_s if limit_s < slow_ns / 1e9 + self._patience_s else inf
        try:
            trial: Trial = self.ask("trial", choice, slow_ns, thorough, limit_s)
        except Failure as failure:
            is_cut = limit_s < inf and str(failure).startswith("it hung")
            return Trial(
                choice, inf, None, "it was too slow, and stopped" if is_cut else str(failure)
            )
        return trial

    def check(self, choice: Choice, seconds: float = 0) -> Difference | None:
        """Runs it once, or again and again for so long, since a race shows only now and then."""
        difference: Difference | None = self.ask("check", choice, seconds)
        return difference

    def is_erratic(self) -> bool:
        """By all of the original's runs on the input that is open."""
        return bool(self.ask("is_erratic"))

    def has_new_scalars(self) -> bool:
        """Whether the edit that was tried is given any."""
        return bool(self.ask("has_new_scalars"))

    def race(self, choices: list[Choice], seconds: float) -> list[list[int]]:
        durations: list[list[int]] = self.ask("race", choices, seconds)
        return durations

    def stop(self) -> None:
        """Ends the worker's process. The next trial starts a new one."""
        if self._worker:
            self._worker.close()
            self._worker = None

    def restart(self, settings: dict[str, str]) -> None:
        """Later trials run in a process with these variables."""
        self.stop()
        self._settings = settings

    def ask(self, method: str, *arguments: object) -> Any:
        if self._worker is None:
            self.open(self.input)
        assert self._worker
        try:
            return self._worker.call(method, *arguments)
        except Failure as failure:
            if not is_unfit(str(failure)):  # After a fault, a GPU's context is useless.
                self.stop()
            raise
