"""The records: all that a source tells, and all that the rest of benchlib knows of OpenCL.

Each call is nine integers, and perhaps some details: see figures.py. What repeats from call to call
is in its `Site`, and the records of one site travel together, so readers work on whole columns.
"""

from __future__ import annotations

import sys
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from struct import Struct
from typing import Literal, NamedTuple, TypeVar

from benchlib.intercept.columns import Sums, sum_records
from benchlib.model.kinds import Kind
from benchlib.runtime.provenance import Frame

T = TypeVar("T")

UNKNOWN_SIZE = -1
MAX_UNFINISHED = 100_000
"""On one queue. Holding a command's event costs up to 2 kB in the driver."""

Sizes = tuple[int, ...] | None
Outcome = Literal[
    "timed",
    "sync",
    "failed",
    "pending",
    "no_profiling",
    "invalid_stamps",
    "interrupted",
    "internal_error",
    "over_limit",
]
"""A command's field of `Coverage`."""


class DeviceLabel(NamedTuple):
    address: int
    name: str
    platform: str
    driver: str
    compute_units: int | None
    gpu: bool = False


class QueueLabel:
    """It outlives its queue, and holds nothing of OpenCL's."""

    def __init__(self, device: DeviceLabel, profiling: bool, in_order: bool | None) -> None:
        self.device = device
        self.profiling = profiling
        self.in_order = in_order
        self.profiling_added = False
        self.context: int | None = None
        self.name: str | None = None


class ProgramLabel:
    """One build of a program. With no arguments, a program that was built out of sight."""

    def __init__(
        self,
        build_ns: int | None = None,
        digest: str | None = None,
        options: str | None = None,
        kernels: str = "",
        devices: tuple[int, ...] = (),
    ) -> None:
        self.build_ns = build_ns
        self.digest = digest
        """Of its source and options."""
        self.options = options
        self.kernels = kernels
        self.devices = devices
        self.number: int | None = None
        self.address = 0
        """Its handle, where the wrappers have seen that."""
        self.template: str | None = None
        self.shape: str | None = None
        """Like `template`, but whatever the options. None if the source was not seen."""
        self.built_by: tuple[Frame, ...] = ()
        self.launched: dict[tuple[str, DeviceLabel], set[object]] = {}
        """The work sizes that readers have seen each of its kernels run with."""


class KernelLimits(NamedTuple):
    """What the driver says of a kernel on one device, as in a `Variant`."""

    preferred_multiple: int | None = None
    largest_group: int | None = None
    local_bytes: int | None = None
    private_bytes: int | None = None


class Caller:
    """Who made a call."""

    def __init__(
        self, account: int, thread: int, thread_name: str, frames: tuple[Frame, ...]
    ) -> None:
        self.account = account
        """A number, as in `runtime.cells`."""
        self.thread = thread
        self.thread_name = thread_name
        self.frames = frames
        """The outermost first."""


class Site(NamedTuple):
    """What the records of like calls have in common."""

    caller: Caller
    kind: Kind | Literal["wait", "build", "allocation", "making", "release"]
    name: str
    """A kernel's, a transfer's direction, the call that waited or built, or a kind of object."""
    type: str | None = None
    """The OpenCL command type, such as "READ_BUFFER". None for a call that is no command."""
    outcome: Outcome = "timed"
    queue: QueueLabel | None = None
    program: ProgramLabel | None = None
    global_size: Sizes = None
    local_size: Sizes = None
    blocking: bool = False
    """The call was a wait, from `called` to `returned`. A blocking transfer is a command too."""
    alone: bool = False
    """It blocked while no other command was unfinished."""
    adopted: bool = False
    """It came through `track`, so nobody saw the call that enqueued it."""
    limits: KernelLimits = KernelLimits()
    kernel: str | None = None
    """The name of a kernel that was made, released or launched."""
    copies_host: bool = False
    """It made a buffer with COPY_HOST_PTR."""


class Record(NamedTuple):
    id: int
    called: int
    """Like `returned`, on the host's clock."""
    returned: int
    nbytes: int = UNKNOWN_SIZE
    """An allocation's is negative where memory is given back."""
    event: int = 0
    """Its address."""
    queued: int = 0
    submit: int = 0
    start: int = 0
    end: int = 0


ID, CALLED, RETURNED, NBYTES, EVENT, QUEUED, SUBMIT, START, END = range(WIDTH := 9)
PACKED, DETAIL = Struct(f"{WIDTH}q"), Struct("3q")


def figure_of(name: str) -> int:
    """The number that stands for a field in a detail: the first eight bytes of its name."""
    return int.from_bytes(name.encode()[:8], sys.byteorder)


class Records:
    """The records of one site. `records[START]` is a column."""

    __slots__ = ("_sums", "details", "site", "values")

    def __init__(self, site: Site, packed: Iterable[bytes], details: bytes = b"") -> None:
        self.site = site
        self.values = array("q", b"".join(packed))
        self.details = details
        """Triples of an id, a figure's number and its value. Some may be of other records."""
        self._sums: Sums | None = None

    def __len__(self) -> int:
        return len(self.values) // WIDTH

    def __getitem__(self, column: int) -> array[int]:
        return self.values[column::WIDTH]

    @property
    def sums(self) -> Sums:
        if self._sums is None:
            self._sums = Sums._make(sum_records(self.values))
        return self._sums

    def __iter__(self) -> Iterator[Record]:
        return map(Record._make, PACKED.iter_unpack(self.values))

    def split_by(self, keys: list[T]) -> Iterator[tuple[T, Records]]:
        """Given a key for each record, the parts with equal keys."""
        if keys.count(keys[0]) == len(keys):
            yield keys[0], self
            return
        rows, details = defaultdict(list), defaultdict(list)
        for at, key in enumerate(keys):
            rows[key].append(self.values[at * WIDTH : (at + 1) * WIDTH].tobytes())
        key_of = dict(zip(self[ID], keys, strict=True))
        for detail in DETAIL.iter_unpack(self.details):
            if detail[0] in key_of:
                details[key_of[detail[0]]].append(DETAIL.pack(*detail))
        for key, packed in rows.items():
            yield key, Records(self.site, packed, b"".join(details[key]))

    def by_window(self, width_ns: int, zero: int) -> Iterator[tuple[int, Records]]:
        """Split by time of calling, without details. One out of order stays with its neighbours."""
        window = (self.sums.first_called - zero) // width_ns
        if window == (self.sums.last_called - zero) // width_ns:
            yield window, self
            return
        called, at = self[CALLED], 0
        while at < len(called):
            window = (called[at] - zero) // width_ns
            end = bisect_left(called, zero + (window + 1) * width_ns, at + 1)
            part = [self.values[at * WIDTH : end * WIDTH].tobytes()]
            yield window, Records(self.site, part)
            at = end


class Batch(NamedTuple):
    finished: list[Records]
    """Each comes once. What ended before `taken_ns` is in this batch or an earlier one."""
    unfinished: list[Records]
    """The waits and builds that are going on, and each queue's first pending command or all."""
    taken_ns: int
