"""Runs captured launches. `Replayer` calls its methods from another process."""

from __future__ import annotations

from math import inf
from pathlib import Path
from statistics import median_low
from time import monotonic

import pyopencl as cl

from benchlib.hardware.isolated import PATIENCE_S, serve
from benchlib.tuning.differences import FLOATS, ROUNDING, Difference
from benchlib.tuning.launch import Choice, Launch, data_file
from benchlib.tuning.trials import FEW_ROUNDS, Baseline, Input, Scrambling, Trial
from benchlib.tuning.worker.device import Device, all_devices
from benchlib.tuning.worker.loaded import Loaded, Sources
from benchlib.tuning.worker.memory import Memory

TRIAL_S, NOISE_S, MAX_RUNS = 0.005, 0.05, 9
"""For so long a choice is timed, and the original is compared with itself."""
DOUBTING_S, MAX_DOUBTING_RUNS = 0.5, 200
MAX_ROUNDS = 101
NOISE_MARGIN = 10
"""Results agree if they differ by no more than this many times what the original's own do."""

_Part = tuple[str, bool]
"""A memory's name, and whether it is about its guards."""


class Worker:
    def devices(self) -> list[str]:
        return list(all_devices())

    def start(self, folder: Path, launch: Launch, device: str | None, tolerance: float) -> None:
        self._device, self._sources = Device(launch, device), Sources(folder, launch)
        self._tolerance, self._rounding = tolerance, dict[_Part, float]()

    def open(self, given: Input, patience_s: float) -> Baseline:
        """Loads an input, and runs the original on it."""
        self._original = given.reference or given.launch.original
        self._is_odd = given.scrambling != "none"
        self._is_usual = given.is_main and not self._is_odd
        vars(self).pop("_loaded", None)  # There may be no room for two.
        self._loaded = loaded = Loaded(self._device, self._sources, given.launch)
        scrambled = [m for m in loaded.memories if _is_scrambled(m, given.scrambling)]
        for index, memory in enumerate(loaded.memories):
            memory.load_input(given.folder / data_file(index, "before"), self._is_odd)
            if memory in scrambled:
                memory.scramble_input()
            memory.restore(with_guards=True)

        self._spoiled, self._noise, began = set[Memory](), dict[_Part, Difference](), monotonic()
        self._patience_s = patience_s if self._is_odd else PATIENCE_S
        first_ns = self._run(self._original)
        self._patience_s = patience_s + 3 * (monotonic() - began)
        for memory in loaded.memories:
            memory.expect_result()
        self._note_noise(self._differences())
        from_program = {} if self._is_odd else self._from_program(given)
        if self._device.is_own and self._sources.may_have_atomics:  # That was a run too.
            self._note_noise(
                {part: d for part, d in from_program.items() if d.relative <= ROUNDING}
            )
        duration_ns = min(first_ns, self._repeat_original(MAX_RUNS, NOISE_S * given.is_main))

        writable = (memory for memory in loaded.memories if memory.parameter.writes)
        return Baseline(
            self._device.handle.name.strip(),
            self._device.is_own,
            loaded.limits(),
            duration_ns,
            noise=max(self._inner_noise(), default=None),
            is_erratic=self.is_erratic(),
            overrun=next((found for (_, is_guard), found in self._noise.items() if is_guard), None),
            from_program=self._worst(from_program),
            has_effect=any(memory.is_changed for memory in loaded.memories),
            unscrambled=tuple(m.parameter.name for m in writable if m not in scrambled),
        )

    def _inner_noise(self) -> list[Difference]:
        return [found for (_, is_guard), found in self._noise.items() if not is_guard]

    def is_erratic(self) -> bool:
        return not all(map(self._is_rounding, self._inner_noise()))

    def _repeat_original(self, runs: int, seconds: float) -> int:
        """Notes how its results vary. Returns its shortest duration."""
        deadline, durations = monotonic() + seconds, list[int]()
        while not durations or (len(durations) < runs and monotonic() < deadline):
            durations.append(self._run(self._original))
            self._note_noise(self._differences())
        return min(durations)

    def _note_noise(self, found: dict[_Part, Difference]) -> None:
        for part, difference in found.items():
            self._noise[part] = max(difference, self._noise.get(part, difference))
            if self._is_rounding(difference):  # That holds for later inputs too.
                most = NOISE_MARGIN * min(difference.relative, ROUNDING)
                self._rounding[part] = max(most, self._rounding.get(part, 0))

    def _is_rounding(self, difference: Difference) -> bool:
        return difference.relative <= max(ROUNDING, self._tolerance)

    def trial(self, choice: Choice, slow_ns: float, thorough: bool, limit_s: float = inf) -> Trial:
        """Checks and times a choice. One with wrong results is timed only if `thorough`."""
        durations = [self._run(choice, limit_s)]
        if (differs := self._judge()) and not thorough:
            return Trial(choice, inf, differs)
        deadline = monotonic() + TRIAL_S
        while len(durations) < MAX_RUNS and min(durations) < slow_ns and monotonic() < deadline:
            durations.append(self._run(choice))
        return Trial(choice, median_low(durations), differs)

    def check(self, choice: Choice, seconds: float = 0) -> Difference | None:
        deadline = monotonic() + seconds
        for _ in range(MAX_ROUNDS):
            self._run(choice)
            if (found := self._judge()) or monotonic() > deadline:
                break
        return found

    def has_new_scalars(self) -> bool:
        return self._loaded.has_new_scalars

    def _judge(self) -> Difference | None:
        """The order of atomic sums may vary only now and then, so a near miss takes more runs.

        So does any miss on another input, on which the original may have a race.
        """
        worst = self._worst(found := self._differences())
        is_near = worst and worst.relative <= ROUNDING and self._sources.may_have_atomics
        if is_near or (worst and not self._is_usual):
            self._repeat_original(MAX_DOUBTING_RUNS, DOUBTING_S)
        return self._worst(found)

    def race(self, choices: list[Choice], seconds: float) -> list[list[int]]:
        """Times them in turns, so that whatever disturbs one disturbs all."""
        deadline, durations = monotonic() + seconds, [list[int]() for _ in choices]
        for round in range(MAX_ROUNDS):
            if round >= FEW_ROUNDS and monotonic() > deadline:
                break
            for turn in range(len(choices)):
                at = (round + turn) % len(choices)
                durations[at].append(self._run(choices[at]))
        return durations

    def _run(self, choice: Choice, limit_s: float = inf) -> int:
        """Only what was changed is restored, so that caches are as warm as in a loop."""
        scratch = self._loaded.scratch.values()
        for memory in *self._loaded.memories, *scratch:
            if memory.is_changed or memory in self._spoiled or memory in scratch:
                memory.restore(with_guards=memory in self._spoiled)
        if self._is_odd or (not self._is_usual and self._sources.may_have_local_memory):
            self._device.soil_local_memory()
        duration_ns = self._loaded.run(choice, self._patience_s, limit_s)
        for memory in self._loaded.memories:
            memory.fetch_result()
        return duration_ns

    def _differences(self) -> dict[_Part, Difference]:
        """Of the latest results. What a scratch buffer holds does not matter."""
        found, scratch = {}, self._loaded.scratch.values()
        for memory in *self._loaded.memories, *scratch:
            inside, outside = memory.differences()
            if inside and memory not in scratch:
                found[memory.parameter.name, False] = inside
            if outside:
                found[memory.parameter.name, True] = outside
            if inside or outside:
                self._spoiled.add(memory)
        return found

    def _worst(self, found: dict[_Part, Difference]) -> Difference | None:
        """The largest that is beyond the tolerance and the original's own noise."""
        beyond = [
            (part[1], difference)
            for part, difference in found.items()
            if (part not in self._noise or self._is_rounding(self._noise[part]))
            and difference.relative > max(self._rounding.get(part, 0), self._tolerance)
        ]
        return max(beyond)[1] if beyond else None

    def _from_program(self, given: Input) -> dict[_Part, Difference]:
        """How the results that the program got differ from the expected ones."""
        for index, memory in enumerate(self._loaded.memories):
            if given.launch.memories[index].changed:
                memory.load_result(given.folder / data_file(index, "after"))
            elif memory.is_changed:
                memory.restore(with_guards=False)
        return {part: found for part, found in self._differences().items() if not part[1]}


def _is_scrambled(memory: Memory, scrambling: Scrambling) -> bool:
    _, code, reads, writes = memory.parameter
    chosen = {"none": False, "outputs": not reads, "floats": not reads or code in FLOATS}
    return writes and chosen.get(scrambling, True)


if __name__ == "__main__":
    serve(Worker(), cl.Error)
