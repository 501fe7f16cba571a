"""A traced launch, with the figures that several findings need."""

from __future__ import annotations

from functools import cached_property

from benchlib.explaining.anatomy import Anatomy
from benchlib.explaining.instrumented import Instrumented
from benchlib.explaining.lanes import Lanes, lanes_of
from benchlib.explaining.patterns import Pattern, pattern_of, reuse_of
from benchlib.explaining.setting import Setting
from benchlib.explaining.trace import Trace
from benchlib.opencl_c.accesses import Access
from benchlib.opencl_c.syntax import Node
from benchlib.tuning.launch import Size

WARPS_IN_ALL = 600
"""So many are examined for the patterns of all accesses together."""
LEAST_SHARE = 0.02
"""Of the busiest access's runs. One that runs less is no suspect."""


class Case:
    def __init__(self, anatomy: Anatomy, setting: Setting, trace: Trace) -> None:
        self.anatomy, self.kernel, self.setting = anatomy, anatomy.kernel, setting
        self.trace, self.totals = trace, trace.totals
        self.accesses = sorted(
            (access for access in anatomy.accesses if self.totals[access].runs),
            key=lambda access: -self.totals[access].runs,
        )
        """Those that ran, the busiest first."""
        self._patterns: dict[Access, Pattern] = {}
        self._reuse: dict[tuple[Node, ...], float] = {}

    def busy(self, space: str) -> list[Access]:
        """The plain accesses to that space that run often enough to matter."""
        found = [each for each in self.accesses if each.space == space and not each.is_atomic]
        least = LEAST_SHARE * self.totals[found[0]].runs if found else 0
        return [access for access in found if self.totals[access].runs >= least]

    def pattern(self, access: Access) -> Pattern:
        if access not in self._patterns:
            warps = min(max(WARPS_IN_ALL // len(self.accesses), 3), 32)
            self._patterns[access] = pattern_of(self.trace, access, warps)
        return self._patterns[access]

    def reuse(self, load: Access) -> float:
        """How many times a group loads each address that it loads from that buffer."""
        if load.storages not in self._reuse:
            alike = [each for each in self.accesses if each.storages == load.storages]
            self._reuse[load.storages] = reuse_of(self.trace, [a for a in alike if a.loads])
        return self._reuse[load.storages]

    def loaded_bytes(self, access: Access) -> int:
        return self.totals[access].bytes * access.loads

    def stored_bytes(self, access: Access) -> int:
        total = self.totals[access]
        size = access.node.type.size if access.is_component else total.size
        return total.runs * size * access.stores

    def repeats(self, access: Access) -> float:
        """How often a work item runs it, if at all."""
        return self.totals[access].runs / self.totals[access].items

    @cached_property
    def lanes(self) -> Lanes:
        return lanes_of(self.trace, self.anatomy.stretches.all)

    def operations(self, start: Node | None = None) -> int:
        """A rough measure of the work in all of a launch, or in one loop and what it calls."""
        stretches = self.anatomy.stretches
        inside = {stretches.of[node] for node in self.kernel.reached_from(start)} if start else None
        chosen = inside - {stretches.of[start]} if inside and start else stretches.all
        return sum(stretch.operations * self.totals[stretch].runs for stretch in chosen)

    def rewrite(self) -> Instrumented:
        return Instrumented(self.anatomy, self.setting)

    def quoted(self, access: Access) -> str:
        return self.kernel.quoted(access.node)

    def named(self, ids: Size) -> str:
        """A work item, by its global id."""
        whole = tuple(map(int.__add__, ids, self.setting.offset))
        return str(whole if whole[1:] else whole[0])

    def element_bytes(self, storage: Node) -> int:
        """An array of arrays counts as one array."""
        type = storage.type
        while type.kind == "array" and type.of:
            type = type.of
        return type.size or 1
