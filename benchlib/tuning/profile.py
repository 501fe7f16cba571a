"""What the run says of the captured launches: which are costly, and what a gain is worth."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping
from math import inf
from typing import TextIO

import attrs

from benchlib.analysis.operations import operations
from benchlib.analysis.speedups import what_if
from benchlib.model.account import Operation
from benchlib.model.errors import BenchlibError, BenchlibWarning
from benchlib.model.kinds import name_in_source
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source, whole_line
from benchlib.model.timeline import Timeline
from benchlib.model.units import duration
from benchlib.render.table import show
from benchlib.render.text import emit
from benchlib.tuning.launch import Launch
from benchlib.tuning.listener import ACCOUNT

DISTORTING_SHARE = 0.02


class Profile:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        costliest = sorted(operations(snapshot), key=lambda op: -op.device_ns)
        self.kernels: Mapping[str, Operation] = {o.name: o for o in costliest if o.kind == "kernel"}
        """The costliest first."""

    def show(self, file: TextIO) -> None:
        """Prints the run's report, without the timeline's advice if capturing distorted that."""
        snapshot = self._snapshot
        spent_ns = (snapshot[ACCOUNT].total_ns or 0) if ACCOUNT in snapshot else 0
        emit("", file)  # The program may have left a line unfinished.
        if spent_ns <= DISTORTING_SHARE * (snapshot.elapsed_ns or 0):
            show(snapshot, file)
        else:
            show(attrs.evolve(snapshot, timeline=Timeline()), file)
            emit(f"Of this host time, {duration(spent_ns)} went on capturing launches.", file)

    def name_of(self, launch: Launch) -> str:
        """What the run calls its kernel, which may have namesakes."""
        for name, kernel in self.kernels.items():
            programs = (variant.program for variant in kernel.variants)
            if name_in_source(name) == launch.name and launch.program in programs:
                return name
        return launch.name

    def device_ns(self, launch: Launch) -> int:
        """The device time of all launches of that program's kernel at those sizes."""
        sizes = launch.global_size, launch.local_size
        return sum(
            variant.device_ns
            for variant in self.kernels[self.name_of(launch)].variants
            if (variant.global_size, variant.local_size) == sizes
            and variant.program == launch.program
        )

    def line(self, launch: Launch) -> Source | None:
        lines = Counter[Source | None]()
        key = self.name_of(launch), launch.global_size, launch.local_size
        for command in self._snapshot.timeline.commands:
            if (command.name, command.global_size, command.local_size) == key:
                lines[whole_line(command.source)] += command.duration_ns
        return lines.most_common(1)[0][0] if lines else self.kernels[self.name_of(launch)].source

    def run_ns(self, launch: Launch, speedup: float) -> int | None:
        """The run's time without the capturing. None if its timeline cannot tell."""
        whole_ns = self.kernels[self.name_of(launch)].device_ns
        saved_ns = self.device_ns(launch) * (1 - 1 / speedup)
        faster = {self.name_of(launch): whole_ns / (whole_ns - saved_ns) if saved_ns else 1}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", BenchlibWarning)
                return what_if(self._snapshot, faster, {ACCOUNT: inf})
        except (BenchlibError, BenchlibWarning):
            return None
