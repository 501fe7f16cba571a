"""The bytes that pass between host and device, for the rules about those that need not."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import pairwise

from benchlib.analysis.advisor.case import (
    Case,
    Cost,
    command_costs,
    grouped,
    host_costs,
    shared,
)
from benchlib.analysis.advisor.objects import Life, lives, objects_cured, without_buffers
from benchlib.analysis.critical_path.replay import Replay, call_ns
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.timeline import Command, ObjectCall

Upload = Command | ObjectCall
"""A write, or the making of a buffer with COPY_HOST_PTR."""

FASTEST_READING = 64
"""Bytes per ns: more than one core can read, unless they are in its nearest caches."""
LEAST_UNREAD_BYTES = 1 << 18


@shared
def uploads(case: Case) -> list[Upload]:
    """The uploads whose bytes were compared."""
    writes: list[Upload] = [*case.by_name.get(UPLOAD, ()), *case.timeline.objects]
    return [upload for upload in writes if upload.likeness != "unknown"]


def downloads(case: Case) -> list[Command]:
    return [command for command in case.by_name.get(DOWNLOAD, ()) if command.host_address]


def checked(same: Collection[Upload]) -> int:
    """How many were shown to be repeats, byte for byte. 0 if any was shown to be none."""
    likenesses = Counter(upload.likeness for upload in same)
    return 0 if likenesses["changed"] else likenesses["equal"] + likenesses["uniform"]


def upload_ns(upload: Upload) -> int:
    return upload.duration_ns if isinstance(upload, Command) else upload.end_ns - upload.start_ns


def without_uploads(case: Case, gone: Collection[Upload], replay: Replay) -> None:
    replay.remove([upload for upload in gone if isinstance(upload, Command)])
    without_buffers(case, _buffers_of(case, gone), replay)


def uploads_cured(case: Case, gone: Collection[Upload]) -> set[Cost]:
    writes = command_costs(upload for upload in gone if isinstance(upload, Command))
    return writes | objects_cured(_buffers_of(case, gone)) | host_costs(gone)


def _buffers_of(case: Case, gone: Collection[Upload]) -> list[Life]:
    """The buffers that were made for these uploads alone, as by `to_device`."""
    writes = Counter(c.buffers[:1] for c in case.by_name.get(UPLOAD, ()))
    numbers = {
        upload.number if isinstance(upload, ObjectCall) else upload.buffers[0]
        for upload in gone
        if isinstance(upload, ObjectCall) or (upload.buffers and writes[upload.buffers[:1]] == 1)
    }
    return [life for life in lives(case, "buffer") if life.made.number in numbers]


def unread(case: Case, replaces: Callable[[Command], object], rate: int) -> dict[int | None, int]:
    """The ids of the downloads that were replaced before the host can have read them, at so many
    bytes per ns, each with the time that it had. The next with the same key replaces one."""
    large = [c for c in downloads(case) if (c.nbytes or 0) >= LEAST_UNREAD_BYTES]
    if not large:
        return {}
    busy = [(wait.start_ns, wait.end_ns) for wait in case.timeline.waits]
    for c in case.commands:
        busy.append((c.called_ns or 0, (c.returned_ns or 0) + c.hashing_ns))
    busy += ((call.start_ns, call.end_ns + call.hashing_ns) for call in case.timeline.objects)
    # Another thread could have read it while this one was in OpenCL.
    in_opencl = _Elapsed(busy if case.has_one_thread else [])
    found = {}
    for same in grouped(large, replaces).values():
        for first, second in pairwise(same):
            start, end = first.returned_ns or 0, second.returned_ns or 0
            free_ns = end - start - (in_opencl.until(end) - in_opencl.until(start))
            blocked = call_ns(first) >= first.duration_ns
            if blocked and free_ns * rate < (first.nbytes or 0) <= (second.nbytes or 0):
                found[first.id] = free_ns
    return found


class _Elapsed:
    """How much of the time up to a moment lay in any of some spans."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        self._starts, self._ends, self._sums = [0], [0], [0]
        for start, end in sorted(spans):
            if end > self._ends[-1]:
                self._starts.append(max(start, self._ends[-1]))
                self._ends.append(end)
                self._sums.append(self._sums[-1] + end - self._starts[-1])

    def until(self, moment: int) -> int:
        at = max(bisect_right(self._starts, moment) - 1, 0)
        return self._sums[at] - max(self._ends[at] - moment, 0)
