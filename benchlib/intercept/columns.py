"""The loops over every record that folding and freezing need, mostly on packed 64-bit integers.

These are the reference. With the layer, twins in native/columns.c run in place of those marked.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from itertools import accumulate, chain
from operator import itemgetter, le, sub
from struct import Struct
from typing import Any, NamedTuple, TypeVar, cast

from benchlib.runtime import compiled

F = TypeVar("F", bound=Callable[..., Any])

INTERVAL = Struct("4q")
"""A start, an end, a number for the command, and once sorted the last end up to this one."""

_WIDTH = 9
_native = compiled.load("benchlib.intercept._layer")
references: dict[str, Callable[..., Any]] = {}


def _twin(reference: F) -> F:
    references[reference.__name__] = reference
    return cast(F, getattr(_native, reference.__name__, reference))


class Sums(NamedTuple):
    host_ns: int
    """The time that the calls took."""
    device_ns: int
    queued_ns: int
    """Like `submitted_ns`, never negative where a command's stamps are out of order."""
    submitted_ns: int
    nbytes: int
    unsized: int
    false_stamps: int
    """Of a failed command, NVIDIA zeroes QUEUED and Intel START."""
    first_called: int
    last_called: int
    last_returned: int
    first_start: int


@_twin
def sum_records(records: array[int]) -> tuple[int, ...]:
    """The `Sums` of one record or more."""
    _, called, returned, sizes, _, queued, submit, start, end = (
        records[column::_WIDTH].tolist() for column in range(_WIDTH)
    )
    waited_ns = sum(submit) - sum(queued)
    if not (all(map(le, queued, submit)) and all(map(le, submit, start))):
        submit = list(map(min, map(max, submit, queued), start))
        waited_ns = sum(max(ns, 0) for ns in map(sub, submit, queued))
    known = [size for size in sizes if size >= 0]
    return Sums(
        sum(returned) - sum(called),
        sum(end) - sum(start),
        waited_ns,
        sum(start) - sum(submit),
        sum(known),
        len(sizes) - len(known),
        sum(not (q > 0 and 0 < s <= e) for q, s, e in zip(queued, start, end, strict=True)),
        min(called),
        max(called),
        max(returned),
        min(start),
    )


def intervals_of(records: array[int], number: int) -> bytes:
    rows = array("q", (0, 0, number, 0)) * (len(records) // _WIDTH)
    rows[0::4], rows[1::4] = records[_WIDTH - 2 :: _WIDTH], records[_WIDTH - 1 :: _WIDTH]
    return rows.tobytes()


@_twin
def sort_intervals(intervals: bytes | bytearray) -> bytes:
    rows = sorted(INTERVAL.iter_unpack(intervals), key=itemgetter(0))
    starts, ends, numbers = (list(map(itemgetter(at), rows)) for at in range(3))
    return b"".join(map(INTERVAL.pack, starts, ends, numbers, accumulate(ends, max)))


def column_of(intervals: bytes, field: int) -> memoryview:
    return memoryview(intervals).cast("q")[field::4]


def last_end_before(intervals: bytes, stamp: int) -> int:
    """The last end among the sorted intervals that start before `stamp`, or 0."""
    started = bisect_left(column_of(intervals, 0), stamp)
    return column_of(intervals, 3)[started - 1] if started else 0


@_twin
def without_lone(intervals: bytes, after: int, is_kernel: bytes) -> tuple[bytes, int, int]:
    """Takes out the sorted intervals that meet no other, but for the first, the last and those
    that start before `after`. Returns the rest, and their length: of all, and of the kernels."""
    rows, rest, lone_ns, kernel_ns = list(INTERVAL.iter_unpack(intervals)), [], 0, 0
    for at, (start, end, number, _) in enumerate(rows):
        if 0 < at < len(rows) - 1 and after <= start >= rows[at - 1][3] and end <= rows[at + 1][0]:
            lone_ns += end - start
            kernel_ns += (end - start) * is_kernel[number]
        else:
            rest.append(rows[at])
    return array("q", chain.from_iterable(rest)).tobytes(), lone_ns, kernel_ns


@_twin
def claim(intervals: bytes, offset: int, gaps: bytes, times: dict[int, int]) -> bytes:
    """Adds to `times`, by number, what each sorted interval covers of the gaps, and returns what is
    left of them. Those are rising pairs of a start and an end, later by `offset`."""
    reach, left, bounds = column_of(intervals, 3), list[int](), iter(array("q", gaps))
    rows, at, covered = memoryview(intervals), 0, defaultdict[int, int](int)
    for low, high in zip(bounds, bounds, strict=True):
        low, high = low - offset, high - offset
        at = bisect_right(reach, low, at)
        for start, end, number, _ in INTERVAL.iter_unpack(rows[at * INTERVAL.size :]):
            if start >= high or low >= high:
                break
            if start > low:
                left += low + offset, start + offset
                low = start
            if end > low:
                end = end if end < high else high
                covered[number] += end - low
                low = end
        if low < high:
            left += low + offset, high + offset
    times.update((number, times.get(number, 0) + ns) for number, ns in covered.items())
    return array("q", left).tobytes()


@_twin
def fill(slot: Any, objects: list[Any], column: Iterable[object]) -> None:
    """Set one slot of each object, frozen or not, to the next value of the column."""
    deque(map(slot.__set__, objects, column), maxlen=0)
