"""Runs captured launches. `Replayer` calls its methods from another process."""

from __future__ import annotations

from math import inf
from operator import attrgetter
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
MAX_ROUNDS = 101
NOISE_MARGIN = 10
"""Results agree if they differ by no more than this many times what the original's own do."""

_Part = tuple[str, bool]
"""A memory's name, and whether it is about its guards."""
_relative = attrgetter("relative")


class Worker:
    def devices(self) -> list[str]:
        return list(all_devices())

    def start(self, folder: Path, launch: Launch, device: str | None, tolerance: float) -> None:
        self._device, self._sources = Device(launch, device), Sources(folder, launch)
        self._tolerance, self._rounding = tolerance, dict[_Part, float]()

    def open(self, given: Input, patience_s: float) -> Baseline:
        """Loads an input, and runs the original on it."""
        launch = given.launch
        vars(self).pop("_loaded", None)  # There may be no room for two.
        self._loaded = loaded = Loaded(self._device, self._sources, launch)
        scrambled = [m for m in loaded.memories if _is_scrambled(m, given.scrambling)]
        for index, memory in enumerate(loaded.memories):
            memory.load_input(given.folder / data_file(index, "before"))
            if memory in scrambled:
                memory.scramble_input()
            memory.restore(with_guards=True)

        self._spoiled, began = set[Memory](), monotonic()
        self._patience_s = patience_s if scrambled else PATIENCE_S
        duration_ns = self._run(launch.original)
        self._patience_s = patience_s + 3 * (monotonic() - began)
        for memory in loaded.memories:
            memory.expect_result()
        noise = self._differences()
        from_program = {} if scrambled else self._from_program(given)
        if self._device.is_own:  # That was a run too, but a large difference is the capture's.
            noise |= {part: d for part, d in from_program.items() if d.relative <= ROUNDING}
        deadline = monotonic() + NOISE_S * given.is_main
        for run in range(MAX_RUNS):
            if run and monotonic() > deadline:
                break
            duration_ns = min(duration_ns, self._run(launch.original))
            for part, found in self._differences().items():
                noise[part] = max(found, noise.get(part, found), key=_relative)
        self._erratic = {p for p, d in noise.items() if d.relative > max(ROUNDING, self._tolerance)}
        for part in noise.keys() - self._erratic:  # It holds for later inputs too.
            most = NOISE_MARGIN * min(noise[part].relative, ROUNDING)
            self._rounding[part] = max(most, self._rounding.get(part, 0))

        inside = max((d for part, d in noise.items() if not part[1]), key=_relative, default=None)
        return Baseline(
            self._device.handle.name.strip(),
            self._device.is_own,
            loaded.limits(),
            duration_ns,
            noise=inside,
            is_erratic=any(not is_guard for _, is_guard in self._erratic),
            overrun=next((found for part, found in noise.items() if part[1]), None),
            from_program=self._worst(from_program),
            has_effect=any(memory.is_changed for memory in loaded.memories),
            scrambled=tuple(memory.parameter.name for memory in scrambled),
        )

    def trial(self, choice: Choice, slow_ns: float, thorough: bool) -> Trial:
        """Checks and times a choice. One with wrong results is timed only if `thorough`."""
        durations = [self._run(choice)]
        if (differs := self._worst(self._differences())) and not thorough:
            return Trial(choice, inf, differs)
        deadline = monotonic() + TRIAL_S
        while len(durations) < MAX_RUNS and min(durations) < slow_ns and monotonic() < deadline:
            durations.append(self._run(choice))
        return Trial(choice, median_low(durations), differs)

    def check(self, choice: Choice) -> Difference | None:
        self._run(choice)
        return self._worst(self._differences())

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

    def _run(self, choice: Choice) -> int:
        """Only what was changed is restored, so that caches are as warm as in a loop."""
        scratch = self._loaded.scratch.values()
        for memory in *self._loaded.memories, *scratch:
            if memory.is_changed or memory in self._spoiled or memory in scratch:
                memory.restore(with_guards=memory in self._spoiled)
        duration_ns = self._loaded.run(choice, self._patience_s)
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
            if part not in self._erratic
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
