"""A device in the books: its queues, and the intervals in which it was busy."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import compress
from struct import Struct
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from benchlib.analysis.sweep import Sweep
    from benchlib.record.commands import OperationTally


INTERVAL = Struct("qqq")
"""START, END and the serial number of the operation."""


class DeviceLabel(NamedTuple):
    address: int
    name: str
    platform: str
    driver: str


class QueueLabel:
    """What the books know of a queue. It outlives the queue, and holds nothing of OpenCL's."""

    def __init__(self, device: DeviceLabel, profiling: bool, in_order: bool | None) -> None:
        self.device = device
        self.profiling = profiling
        self.in_order = in_order
        self.name: str | None = None
        self.pooled_in = ""
        """The id of the last books that had no room for it."""


class Ledger:
    """The latest intervals singly, since they come in any order; all before them as a `Sweep`."""

    def __init__(
        self, label: DeviceLabel, index: int, lag: int, operations: Mapping[int, OperationTally]
    ) -> None:
        self.label = label
        self.index = index
        self.queues: list[tuple[QueueLabel, str]] = []
        """Each with the name that it has unless the user gives it one."""
        self.finished: bytearray = bytearray()
        """Packed, since this many objects would busy the collector and spoil the CPU's cache."""
        self._operations = operations
        self._swept: Sweep | None = None
        self._lag = lag
        self._due = (lag + lag // 4) * INTERVAL.size
        """Small steps, since each thread's allocator keeps what a step has needed."""

    def copy(self) -> Ledger:
        ledger = Ledger(self.label, self.index, self._lag, self._operations)
        ledger.queues, ledger.finished, ledger._swept = self.queues, self.finished[:], self._swept
        return ledger

    def latest(self, count: int) -> list[tuple[int, int]]:
        """The (START, END) of the last commands to be folded."""
        tail = array("q", self.finished[-INTERVAL.size * count :])
        return list(zip(tail[0::3], tail[1::3], strict=True))

    def rename(self, start: int, end: int, old: int, new: int) -> None:
        at = self.finished.rfind(INTERVAL.pack(start, end, old))
        if at >= 0:
            self.finished[at : at + INTERVAL.size] = INTERVAL.pack(start, end, new)

    def trim(self) -> None:
        """Sweep the intervals that started first, once enough later ones stand behind them."""
        if len(self.finished) >= self._due:
            self.sweep(keep=self._lag)
            self._due = len(self.finished) + self._lag // 4 * INTERVAL.size

    def sweep(self, keep: int = 0) -> Sweep:
        """Sweep all but the last `keep` intervals, as far as none of those starts earlier."""
        from benchlib.analysis.sweep import Sweep

        held = len(self.finished) - keep * INTERVAL.size
        flat = array("q", self.finished[:held])
        starts = flat[0::3].tolist()
        if starts != sorted(starts):
            order = sorted(range(len(starts)), key=starts.__getitem__)
            starts.sort()
            for column in range(3):
                flat[column::3] = array("q", map(flat[column::3].__getitem__, order))
        if keep:
            watermark = min(array("q", self.finished[held:])[0::3])
            del starts[bisect_right(starts, watermark) :]
        cut = 3 * len(starts)
        serials, operations = flat[2:cut:3], self._operations
        present = set(serials)
        kernels = {serial for serial in present if operations[serial].kind == "kernel"}
        indices: Sequence[int] = range(len(starts))
        if kernels != present:
            indices = list(compress(indices, map(kernels.__contains__, serials)))

        sweep = self._swept.copy() if self._swept else Sweep()
        sweep.add(starts, flat[1:cut:3].tolist(), lambda i: operations[serials[i]].name, indices)
        rest = flat[cut:].tobytes()
        self._swept = sweep
        self.finished[:held] = rest
        return sweep
