"""What a traced launch has left in its scratch buffer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from benchlib.explaining.anatomy import Anatomy
from benchlib.explaining.sample import Item, Sample, ids_of
from benchlib.explaining.setting import Setting
from benchlib.explaining.stretches import Stretch
from benchlib.explaining.tracing import SLOTS, STRAY_WORDS, TOTAL_WORDS, Layout
from benchlib.opencl_c.accesses import Access
from benchlib.opencl_c.syntax import Node
from benchlib.tuning.launch import Size

_HALF, _ADDRESS = (1 << 32) - 1, (1 << 48) - 1


class Total(NamedTuple):
    """Over all work items. The last two are an access's."""

    runs: int
    items: int
    size: int
    extent: range
    """The offsets from its lowest byte to its highest, if it has only one storage."""

    @property
    def bytes(self) -> int:
        return self.runs * self.size


class Strays(NamedTuple):
    """The work items that left an access's storage."""

    items: int
    room: int
    examples: list[tuple[Size, int]]
    """The ids of one or two, each with its offset in bytes."""


class Touch(NamedTuple):
    """One run of an access."""

    address: int
    barriers: int
    """That its work item had passed."""
    old: int | None
    new: int | None
    """Hashes of the values, for a plain assignment."""


class Trace:
    def __init__(
        self, anatomy: Anatomy, setting: Setting, sample: Sample, layout: Layout, scratch: bytes
    ) -> None:
        self._anatomy, self._setting, self._layout, self.sample = anatomy, setting, layout, sample
        self._words, self._halves = memoryview(scratch).cast("Q"), memoryview(scratch).cast("I")
        self.totals = {counted: self._total(counted) for counted in layout.counters}

    def _total(self, counted: Stretch | Access) -> Total:
        first, step = 2 * TOTAL_WORDS * self._layout.counters[counted], 2 * self._layout.slot_words
        items, more, carries, sizes, lows, highs = (
            self._halves[first + field : SLOTS * step : step] for field in range(6)
        )
        size = max(sizes)
        if isinstance(counted, Access) and counted.space == "image":
            parameters, arguments = self._anatomy.ingredients.parameters, self._setting.arguments
            size = min(arguments[parameters.index(image)].size for image in counted.storages)
        runs = sum(items) + sum(more) + (sum(carries) << 32)
        return Total(runs, sum(items), size, range(_HALF - max(lows), max(highs) + 1))

    def runs(self, node: Node) -> int:
        """At most, where an operator such as `&&` may skip it."""
        return self.totals[self._anatomy.stretches.of[node]].runs

    def misfits(self) -> Iterator[str]:
        """Counts that contradict each other, as they do if the compiler has made a mistake."""
        stretches, first = self._anatomy.stretches, self._anatomy.stretches.all[0]
        if (runs := self.totals[first].runs) != self._setting.items:
            yield f"{runs:,} of its {self._setting.items:,} work items were counted"
        if any(self.count(first, item) != 1 for item in self.sample.items.values()):
            yield "a work item of the sample was not counted"
        for access in self._anatomy.accesses:
            own, expected = self.totals[access].runs, self.runs(access.node)
            if access.node in stretches.sure and own != expected:
                yield f"line {access.line} ran {expected:,} times, and its access {own:,} times"

    def strays(self, access: Access) -> Strays:
        at, whole = self._layout.strays[access], self._setting.choice.global_size
        items, room, *noted = self._words[at : at + STRAY_WORDS].cast("B").cast("q")
        pairs = list(zip(noted[::2], noted[1::2], strict=True))[:items]
        return Strays(items, room, sorted((ids_of(item, whole), offset) for item, offset in pairs))

    # ---- The sample

    def _record(self, item: Item) -> int:
        return self._layout.first_record + item.number * self._layout.record_words

    def count(self, counted: Stretch | Access, item: Item) -> int:
        return self._words[self._record(item) + self._layout.counters[counted]] & _HALF

    def turns(self, stretch: Stretch, item: Item) -> int:
        """As bits, the first turns of the loop round it on which it ran."""
        return self._words[self._record(item) + self._layout.counters[stretch]] >> 32

    def _log(self, start: int, access: Access, item: Item) -> list[int]:
        start += self._record(item)
        length = min(self.count(access, item), self._layout.depth)
        return self._words[start : start + length].tolist()

    def addresses(self, access: Access, item: Item) -> list[int]:
        """Its first ones."""
        return [word >> 16 for word in self._log(self._layout.logs[access], access, item)]

    def touches(self, access: Access, item: Item) -> list[Touch]:
        words = self._log(self._layout.logs[access], access, item)
        if access not in self._layout.values:
            return [Touch(word >> 16, word & 0xFFFF, None, None) for word in words]
        pairs = zip(words, self._log(self._layout.values[access], access, item), strict=True)
        return [Touch(word >> 16, word & 0xFFFF, both & _HALF, both >> 32) for word, both in pairs]

    def start_of(self, storage: Node, item: Item) -> int:
        return self._words[self._record(item) + self._layout.bases[storage]] & _ADDRESS

    def locate(self, access: Access, item: Item, address: int) -> tuple[Node, int]:
        """The storage that an address is in, and its offset there."""
        offsets = ((each, address - self.start_of(each, item)) for each in access.storages)
        return min(offsets, key=lambda pair: (pair[1] < 0, abs(pair[1])))
