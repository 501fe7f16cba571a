"""Runs a captured launch. `Replayer` calls its methods from another process."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from pathlib import Path
from statistics import median_low
from time import monotonic

import pyopencl as cl

from benchlib.hardware.isolated import serve
from benchlib.tuning.device import Device
from benchlib.tuning.differences import ROUNDING, Difference, difference
from benchlib.tuning.launch import Choice, Launch, data_file
from benchlib.tuning.replayer import Baseline, Trial

TRIAL_S = 0.05
TRIAL_RUNS = 9
MIN_ROUNDS, MAX_ROUNDS = 8, 101
NOISE_MARGIN = 10
"""Results agree if they differ by no more than this many times what the original's own do."""


class Worker:
    def open(self, folder: Path, launch: Launch, patience_s: float, clear: bool) -> Baseline:
        began = monotonic()
        self._launch, self._device = launch, Device(folder, launch)
        self._all = range(len(launch.memories))
        self._parameters = [self._device.parameter(index) for index in self._all]
        self._inputs = [(folder / data_file(index, "before")).read_bytes() for index in self._all]
        self._results = [bytearray(memory.size) for memory in launch.memories]
        self._allowed = [0.0 for _ in self._all]

        self._run(launch.original, self._all)
        self._expect_results()
        in_program = [
            (folder / data_file(i, "after")).read_bytes() if memory.changed else self._inputs[i]
            for i, memory in enumerate(launch.memories)
        ]
        noise = self._measure_noise(in_program if self._device.name == launch.device else None)
        from_program = self._disagreement(in_program, inf)
        # Only these are restored between timed runs, so that caches are as warm as in a loop.
        self._changed = [i for i in self._all if self._inputs[i] != self._expected[i]]
        if clear and noise is None:
            self._clear_stale_outputs()
        has_effect = self._inputs != self._expected
        self._device.patience_s = patience_s + 3 * (monotonic() - began)
        limits = self._device.limits()
        return Baseline(self._device.name, limits, noise, from_program, has_effect)

    def trial(self, choice: Choice, thorough: bool) -> Trial:
        """Checks and times a choice. One with wrong results is timed only if `thorough`."""
        durations = [self._run(choice, self._all)]
        self._download()
        differs = self._disagreement(self._expected, inf if thorough else ROUNDING)
        if differs and not thorough:
            return Trial(choice, inf, differs)
        deadline = monotonic() + TRIAL_S
        while len(durations) < 3 or (len(durations) < TRIAL_RUNS and monotonic() < deadline):
            durations.append(self._run(choice, self._changed))
            if durations[-1] > 10 * TRIAL_S * 1e9:
                break
        return Trial(choice, median_low(durations[1:]), differs)

    def race(self, choices: list[Choice], seconds: float) -> list[list[int]]:
        """Times them in turns, so that whatever disturbs one disturbs all."""
        deadline, durations = monotonic() + seconds, [list[int]() for _ in choices]
        for choice in choices:
            self._run(choice, self._all)
        for round in range(MAX_ROUNDS):
            if round >= MIN_ROUNDS and monotonic() > deadline:
                break
            for turn in range(len(choices)):
                at = (round + turn) % len(choices)
                durations[at].append(self._run(choices[at], self._changed))
        return durations

    def _run(self, choice: Choice, restored: Iterable[int]) -> int:
        for index in restored:
            self._device.upload(index, self._inputs[index])
        return self._device.run(choice)

    def _download(self) -> None:
        for index in self._all:
            self._device.download(index, self._results[index])

    def _expect_results(self) -> None:
        self._download()
        pairs = zip(self._results, self._inputs, strict=True)
        self._expected = [before if after == before else bytes(after) for after, before in pairs]

    def _differences(self, expected: list[bytes], enough: float) -> dict[int, Difference]:
        """How the latest results differ from `expected`, by the index of their memory."""
        found = {}
        for index, (name, code, _) in enumerate(self._parameters):
            limit = max(enough, self._allowed[index])
            if each := difference(name, code, self._results[index], expected[index], limit):
                found[index] = each
        return found

    def _disagreement(self, expected: list[bytes], enough: float) -> Difference | None:
        found = self._differences(expected, enough).items()
        beyond = [each for index, each in found if each.relative > self._allowed[index]]
        return max(beyond, key=lambda each: each.relative, default=None)

    def _measure_noise(self, in_program: list[bytes] | None) -> Difference | None:
        """Runs the original again. Atomic sums of floats, for one, come out a little different."""
        seen: list[tuple[int, Difference]] = []
        if in_program:  # That was a run too, but a large difference is the capture's fault.
            found = self._differences(in_program, ROUNDING).items()
            seen += [(index, each) for index, each in found if each.relative <= ROUNDING]
        deadline = monotonic() + TRIAL_S
        for _ in range(TRIAL_RUNS):
            self._run(self._launch.original, self._all)
            self._download()
            seen += self._differences(self._expected, ROUNDING).items()
            if monotonic() > deadline:
                break
        for index, each in seen:
            if each.relative <= ROUNDING:
                self._allowed[index] = max(self._allowed[index], NOISE_MARGIN * each.relative)
        return max((each for _, each in seen), key=lambda each: each.relative, default=None)

    def _clear_stale_outputs(self) -> None:
        """Makes trials start with zeros in the outputs that the original only writes. In a loop
        over one input, those hold the right values already, and a kernel that did nothing would
        pass."""
        memories = self._launch.memories
        suspects = [i for i in self._all if memories[i].written]
        suspects = suspects or [i for i in self._all if not self._parameters[i].is_const]
        for index in suspects:
            stale, zeros = self._inputs[index], bytes(memories[index].size)
            if self._expected[index] != stale or stale == zeros:
                continue
            self._inputs[index] = zeros
            self._run(self._launch.original, self._all)
            self._download()
            result, step = self._results[index], len(stale) // 100_000 | 1
            rewritten = all(a in (0, b) for a, b in zip(result[::step], stale[::step], strict=True))
            others = all(self._results[i] == self._expected[i] for i in self._all if i != index)
            if rewritten and others and result != zeros:
                self._expected[index] = bytes(result)
            else:
                self._inputs[index] = stale


if __name__ == "__main__":
    serve(Worker(), cl.Error)
