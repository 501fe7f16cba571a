"""Runs the program under the tap, and chooses among the launches that it captured."""

from __future__ import annotations

import json
import os
import signal
from contextlib import suppress
from math import prod
from pathlib import Path

import attrs

from benchlib.model.errors import BenchlibError, FormatError
from benchlib.model.frozen import FrozenDict
from benchlib.model.kinds import name_in_source
from benchlib.model.snapshot import Snapshot
from benchlib.runtime.children import start_python
from benchlib.runtime.drivers import driver_settings
from benchlib.tuning import includes, skipped, trust, usage
from benchlib.tuning.launch import LAUNCH, ORIGINAL, Launch, read_launch, write_launch
from benchlib.tuning.profile import Profile
from benchlib.tuning.tap import files, listener

MAX_OTHERS = 400

_NO_BINARY_CACHES = {
    "PYOPENCL_NO_CACHE": "1",
    "CCACHE": "0",  # tinygrad's
    "CLESPERANTO_NO_CACHE": "1",
    "OPENCV_OPENCL_CACHE_ENABLE": "0",
}
"""A library that loads a binary from its cache never shows OpenCL the source."""


class Capture:
    def __init__(self, notes: Path, staging: Path) -> None:
        """Both are temporary. `staging` is on the disk on which the launches are to stay."""
        self._notes, self._staging = notes, staging

    def run(self, program: list[str], only: str | None) -> int:
        """Runs the program and returns its status. Ctrl-C ends only it, so it may be endless."""
        orders = only and name_in_source(only), str(self._staging), driver_settings()
        (self._notes / listener.ORDERS).write_text(json.dumps(orders), encoding="ascii")
        command = ["-m", "benchlib", "run", "-o", str(self._notes / "run.json")]
        environment = {**_NO_BINARY_CACHES, **os.environ, "BENCHLIB_TAP": str(self._notes)}
        usual = signal.signal(signal.SIGINT, lambda *_: None)
        with start_python([*command, *program], environment, close_fds=False) as child:
            try:
                return child.wait()
            finally:
                child.terminate()  # If we were told to end.
                signal.signal(signal.SIGINT, usual)

    def saved_runs(self) -> list[str]:
        """The saved run of each of the program's processes."""
        return sorted(map(str, self._notes.glob("run*.json")))

    def files(self) -> list[str]:
        """That its kernels may have come from."""
        return files.read(self._notes / files.FILES)

    def sources(self) -> list[str]:
        """That it has built."""
        return files.read(self._notes / files.SOURCES)

    def profile(self, snapshot: Snapshot) -> Profile:
        """Of the saved runs, merged."""
        return Profile(snapshot, skipped.read(self._notes), usage.read(self._notes))

    def launches(self, name: str, profile: Profile) -> list[Path]:
        """The launch that stands for most of a kernel's time, and others to check a change on."""
        staged: dict[Path, Launch] = {}
        for folder in self._staging.glob("*"):
            with suppress(FormatError):  # The program ended while this one was being saved.
                launch = read_launch(folder)
                if profile.name_of(launch.name, launch.program) == name:
                    staged[folder] = launch
        facts = {folder: profile.facts(launch) for folder, launch in staged.items()}
        cost = {folder: each.device_ns for folder, each in facts.items()}
        refusal = self._refusal(name_in_source(name))
        if not staged or (refusal and 10 * max(cost.values()) < profile.kernels[name].device_ns):
            why = refusal or f"none of its launches was kept. Try --kernel {name}"
            if not self._staging.exists():
                why = f"the program has cleared {self._staging.parent}. Choose another with -o"
            raise BenchlibError(f"{name} was not captured: {why}.")

        def merit(folder: Path) -> tuple[object, ...]:
            """A first launch may be a warm-up, so it is taken only if it alone does the work."""
            launch = staged[folder]
            flaws = facts[folder].is_idle, launch.on_zeros, launch.is_first
            weight_ns = launch.number * (launch.duration_ns or 0)
            return cost[folder], [not flaw for flaw in flaws], weight_ns

        main, kernel = staged[folder := max(staged, key=merit)], profile.kernels[name]
        builds = {v.program: includes.split_options(v.options or "")[0] for v in kernel.variants}
        builds |= {launch.program: launch.options for launch in staged.values()}
        other_builds = {key: builds[key] for key in builds if key and key != main.program}
        main = attrs.evolve(main, launches=kernel.count, other_builds=FrozenDict(other_builds))
        (folder / LAUNCH).unlink()
        write_launch(folder, main)

        def has_same_source(other: Path) -> bool:
            if not (main.has_source and staged[other].has_source):
                return False
            return (other / ORIGINAL).read_bytes() == (folder / ORIGINAL).read_bytes()

        chosen = {main.program: folder}
        for other, launch in staged.items():
            if launch.program in other_builds.keys() - chosen.keys() and has_same_source(other):
                chosen[launch.program] = other
        for each in chosen.values():
            trust.vouch_for(each, staged[each])
        others = {each: launch for each, launch in staged.items() if launch.program in chosen}
        order = [each for each in _most_telling_first(others) if each != folder]
        return [folder, *order[:MAX_OTHERS]]

    def _refusal(self, name: str) -> str | None:
        with suppress(OSError, ValueError):
            lines = (self._notes / listener.REFUSALS).read_bytes().splitlines()
            notes: dict[str | None, str] = dict(map(json.loads, lines))
            return notes.get(name) or notes.get(None)
        return None


def _most_telling_first(launches: dict[Path, Launch]) -> list[Path]:
    """The extremes of each build, then one of each size, then the rest in ever finer steps."""
    late_first = sorted(launches, key=lambda folder: -launches[folder].position)
    steps = {folder: at & -at or len(launches) for at, folder in enumerate(late_first)}
    spread = sorted(late_first, key=steps.__getitem__, reverse=True)
    order = [folder for folder in spread if launches[folder].is_first]
    order += [folder for folder in spread if launches[folder].is_unusual]
    for program in dict.fromkeys(launches[folder].program for folder in late_first):
        items = {
            f: prod(launches[f].global_size) for f in late_first if launches[f].program == program
        }
        order += next(iter(items)), max(items, key=items.__getitem__)
        order.append(min(items, key=items.__getitem__))
    sized: dict[object, Path] = {}
    for folder in spread:
        sized.setdefault(launches[folder].original, folder)
    return list(dict.fromkeys([*order, *sized.values(), *spread]))
