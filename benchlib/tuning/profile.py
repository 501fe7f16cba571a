"""What the run says of the captured launches: which are costly, and what a gain is worth."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping
from math import gcd, inf

from benchlib.analysis.operations import operations
from benchlib.analysis.speedups import what_if
from benchlib.model.account import Operation, Variant
from benchlib.model.errors import BenchlibError, BenchlibWarning
from benchlib.model.kinds import name_in_source
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source, whole_line
from benchlib.tuning.launch import Launch, Size
from benchlib.tuning.tap.listener import ACCOUNT

IDLE_SHARE = 0.25
"""Of the mean duration. A launch that took less is not typical."""


class Profile:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        costliest = sorted(operations(snapshot), key=lambda op: -op.device_ns)
        self.kernels: Mapping[str, Operation] = {o.name: o for o in costliest if o.kind == "kernel"}
        """The costliest first."""

    def name_of(self, launch: Launch) -> str:
        """What the run calls its kernel, which may have namesakes."""
        for name, kernel in self.kernels.items():
            programs = (variant.program for variant in kernel.variants)
            if name_in_source(name) == launch.name and launch.program in programs:
                return name
        return launch.name

    def kernel(self, launch: Launch) -> Operation:
        return self.kernels[self.name_of(launch)]

    def _alike(self, launch: Launch) -> list[Variant]:
        key = launch.program, launch.global_size, launch.local_size
        variants = self.kernel(launch).variants
        return [
            each for each in variants if (each.program, each.global_size, each.local_size) == key
        ]

    def device_ns(self, launch: Launch) -> int:
        """The device time of all launches of that program's kernel at those sizes."""
        return sum(variant.device_ns for variant in self._alike(launch))

    def mean_ns(self, launch: Launch) -> float:
        return self.device_ns(launch) / max(sum(each.count for each in self._alike(launch)), 1)

    def is_idle(self, launch: Launch) -> bool:
        return (launch.duration_ns or 0) < IDLE_SHARE * self.mean_ns(launch)

    def line(self, launch: Launch) -> Source | None:
        lines = Counter[Source | None]()
        key = self.name_of(launch), launch.global_size, launch.local_size
        for command in self._snapshot.timeline.commands:
            if (command.name, command.global_size, command.local_size) == key:
                lines[whole_line(command.source)] += command.duration_ns
        return lines.most_common(1)[0][0] if lines else self.kernel(launch).source

    def common_size(self, launch: Launch) -> Size:
        """For each axis, the largest side that divides all global sizes of the launch's line.

        Without the whole timeline, that is all those of the kernel. Any that is unknown leaves 1.
        """
        name, line, axes = self.name_of(launch), self.line(launch), len(launch.global_size)
        commands = [each for each in self._snapshot.timeline.commands if each.name == name]
        sizes = {each.global_size for each in commands if whole_line(each.source) == line}
        if len(commands) < self.kernel(launch).count:
            sizes = {variant.global_size for variant in self.kernel(launch).variants}
        known = [size or (1,) * axes for size in sizes if len(size or launch.global_size) == axes]
        return tuple(gcd(*sides) for sides in zip(launch.global_size, *known, strict=True))

    def siblings(self, launch: Launch) -> list[str]:
        """The other kernels of its program that the run launched."""
        return [
            name
            for name, kernel in self.kernels.items()
            if name != self.name_of(launch)
            and any(each.program in (launch.program, None) for each in kernel.variants)
        ]

    def has_other_builds(self, launch: Launch) -> bool:
        return any(v.program not in (launch.program, None) for v in self.kernel(launch).variants)

    def shares_its_line(self, launch: Launch) -> list[str]:
        """The other kernels that are launched there."""
        line, commands = self.line(launch), self._snapshot.timeline.commands
        seen = {c.name for c in commands if c.kind == "kernel" and whole_line(c.source) == line}
        seen |= {name for name, op in self.kernels.items() if whole_line(op.source) == line}
        return sorted(seen - {self.name_of(launch)})

    def run_ns(self, launch: Launch, speedup: float) -> int | None:
        """The run's time without the capturing. None if its timeline cannot tell."""
        whole_ns = self.kernel(launch).device_ns
        saved_ns = self.device_ns(launch) * (1 - 1 / speedup)
        faster = {self.name_of(launch): whole_ns / (whole_ns - saved_ns) if saved_ns else 1}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", BenchlibWarning)
                return what_if(self._snapshot, faster, {ACCOUNT: inf})
        except (BenchlibError, BenchlibWarning):
            return None
