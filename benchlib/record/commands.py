"""The device side of the books: commands, their totals, and the waits and builds around them."""

from __future__ import annotations

import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from benchlib.model.kinds import Kind
from benchlib.model.paths import OTHER
from benchlib.record.books import Books, Tally
from benchlib.record.compiled import OperationFields, RouteFields, twin
from benchlib.record.faults import warn_once
from benchlib.record.index import Index
from benchlib.record.ledger import DeviceLabel, Ledger, QueueLabel
from benchlib.record.meter import Meter
from benchlib.record.provenance import Place
from benchlib.record.stack import TrackFields

MAX_OPERATIONS = 20_000
"""Distinct (account, name, line) triples. The same limit holds for blames and for builds."""
MAX_QUEUES = 1_000
SWEEP_LAG = 100_000
"""A command is placed exactly unless this many that started after it were folded before it."""

_serials = itertools.count()

Sizes = tuple[int, ...] | None
BlameKey = tuple[str, str, str, bool]
"""The fields of a `Blame`, without its time."""


class OperationTally(OperationFields):
    """The commands of one name that one line enqueued in one account."""

    def __init__(self, tally: Tally, name: str, kind: Kind, place: Place | None) -> None:
        self.serial = next(_serials)
        self.tally = tally
        self.name = name
        self.kind = kind
        self.place = place
        self.count = self.pending = self.nbytes = self.timed_bytes = 0
        self.queued_ns = self.submitted_ns = self.warmup_ns = self.build_ns = 0
        self.unseen_builds = 0
        self.sized = True
        """Whether the size of every command is known."""
        self.durations = Meter()
        self.withdrawn = Meter()
        """The durations of commands that `track` has since renamed."""
        self.outcomes: Counter[str] = Counter()
        """Commands that are neither pending nor timed, by their field of `Coverage`."""


class Route(RouteFields):
    """All that a line's commands have in common, looked up once rather than for each."""

    def __init__(
        self, books: DeviceBooks, operation: OperationTally, type: str, label: QueueLabel
    ) -> None:
        self.books = books
        self.operation = operation
        self.type = type
        self.label = label
        self.ledger, self.queue = books.locate(label)
        self.finished = self.ledger.finished
        self.timeline = books.timeline
        self.timed = label.profiling and operation.kind != "sync"
        self.track: TrackFields | None = None
        self.numbers: Iterator[int] | None = None
        self.global_size: Sizes = None
        self.local_size: Sizes = None
        self.first = False
        """Whether this is a kernel's first launch, for which the driver may have to compile."""
        self.build_ns: int | None = 0
        self.code: object = None
        """Kept alive, since the key under which this route is cached holds its `id`."""

    def redirected(self, operation: OperationTally) -> Route:
        route = Route.__new__(Route)
        vars(route).update(vars(self))
        route.finished, route.timeline, route.timed = self.finished, self.timeline, self.timed
        route.operation, route.numbers = operation, None
        return route


@twin
class Command:
    """One command, from its enqueue until it drops out of the timeline. Zero means unknown."""

    __slots__ = (
        *("address", "called", "end", "event", "nbytes", "number", "outcome", "queued", "returned"),
        *("route", "start", "submit", "warmup"),
    )
    route: Route
    event: Any
    """None once it is folded."""
    outcome: str
    """Set if it is never going to be timed: its field of `Coverage`."""
    address: int
    """Its event's. Set with `outcome`, since there will be no stamps to know it by."""
    called: int
    returned: int
    queued: int
    submit: int
    start: int
    end: int

    def __init__(self) -> None:
        self.nbytes = self.number = self.warmup = self.end = 0


listeners: list[Callable[[list[Command]], None]] = []
"""Each is told of the commands that a fold has timed."""


class WaitRecord(NamedTuple):
    account: str
    call: str
    start: int
    end: int
    track: TrackFields
    blames: dict[BlameKey, int]


class BuildTally:
    def __init__(self, kernels: str) -> None:
        self.kernels = kernels
        self.devices: set[tuple[int, ...]] = set()
        """What it was built for. A first build for another device is no repeat."""
        self.count = self.total_ns = self.repeats = self.repeat_ns = 0
        self.place: Place | None = None


class DeviceBooks:
    def __init__(self, books: Books) -> None:
        self.id = books.id
        self.started = books.started
        self.left_out = books.left_out
        length = books.options.timeline
        self.timeline: deque[Command] = deque(maxlen=length)
        self.untimed: deque[Command] = deque(maxlen=length)
        """Remembered only so that `track` does not count them again."""
        self.timeline_index = Index(attrgetter("queued", "start", "end"))
        self.untimed_index = Index(attrgetter("address"))
        self.waits: deque[WaitRecord] = deque(maxlen=length)
        self.wait_count = 0
        self.operations: dict[tuple[Tally, str, Kind, Place | None], OperationTally] = {}
        self.ledgers: dict[DeviceLabel, Ledger] = {}
        self.blames: Counter[BlameKey] = Counter()
        self.builds: dict[str, BuildTally] = {}
        self._lag = max(length, SWEEP_LAG)
        self._by_serial: dict[int, OperationTally] = {}
        self._queues: dict[object, int] = {}

    def operation(self, tally: Tally, name: str, kind: Kind, place: Place | None) -> OperationTally:
        key = (tally.owner, name, kind, place)
        if key not in self.operations and len(self.operations) >= MAX_OPERATIONS:
            warn_once("names", f"kinds of command past {MAX_OPERATIONS:,} are pooled as {OTHER}")
            key = (tally.owner, OTHER, kind, None)
        if key not in self.operations:
            operation = OperationTally(*key)
            self._by_serial[operation.serial] = operation
            self.operations.setdefault(key, operation)
        return self.operations[key]

    def locate(self, label: QueueLabel) -> tuple[Ledger, int]:
        """A queue's device, and its place among that device's queues."""
        device = label.device
        while device not in self.ledgers:
            count = len(self.ledgers)
            ledger = Ledger(device, count, self._lag, self._by_serial)
            if count == len(self.ledgers):
                self.ledgers.setdefault(device, ledger)
        ledger = self.ledgers[device]

        key: object = label
        name = f"queue {len(self._queues) + 1}"
        if key not in self._queues and len(self._queues) >= MAX_QUEUES:
            warn_once("queues", f"queues past {MAX_QUEUES:,} are pooled as {OTHER}")
            self.left_out["queues"] += label.pooled_in != self.id
            label.pooled_in = self.id
            key, name = (device, label.profiling), OTHER
            label = QueueLabel(device, label.profiling, None)
        if key not in self._queues:
            item = label, name
            ledger.queues.append(item)
            self._queues.setdefault(key, ledger.queues.index(item))
        return ledger, self._queues[key]


def device_books(books: Books) -> DeviceBooks:
    if books.devices is None:
        opened = DeviceBooks(books)
        books.devices = books.devices or opened
    return books.devices
