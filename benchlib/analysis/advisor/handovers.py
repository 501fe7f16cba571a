"""The bytes that pass between host and device, for the rules about those that need not."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection
from itertools import accumulate, pairwise

from benchlib.analysis.advisor.case import Case, Upload
from benchlib.analysis.advisor.savings import call_ns
from benchlib.model.sums import grouped
from benchlib.model.timeline import Command

FASTEST_READING = 64
"""Bytes per ns: more than one core can read, unless they are in its nearest caches."""
LEAST_UNREAD_BYTES = 1 << 18


def checked(same: Collection[Upload]) -> int:
    """How many were shown to be repeats, byte for byte. 0 if any was shown to be none."""
    likenesses = Counter(upload.likeness for upload in same)
    return 0 if likenesses["changed"] else likenesses["equal"] + likenesses["uniform"]


def were_ready(case: Case, uploads: Collection[Upload]) -> bool:
    """Whether the bytes that were compared, during each call, are those that then went up."""
    blocked = (not isinstance(u, Command) or u.id in case.blocking_waits for u in uploads)
    return all(blocked) or not case.flow.writes_to_the_host_unnoticed


def buffer_of(upload: Upload) -> int:
    return upload.buffers[0] if isinstance(upload, Command) else upload.number


def has_new_buffer(case: Case, upload: Upload) -> bool:
    """Whether it fills a whole buffer that was made for it."""
    if not isinstance(upload, Command):
        return True
    first, *_ = case.flow.uses(buffer := buffer_of(upload))
    is_whole = first.covers and first.end - first.start == case.flow.sizes.get(buffer)
    return first.command is upload and is_whole and buffer in case.new_buffers


def unread(case: Case, replaces: Callable[[Command], object], rate: int) -> dict[int | None, int]:
    """The ids of the downloads that were replaced before the host can have read them, at so many
    bytes per ns, each with the time that it had. The next with the same key replaces one."""
    large = [c for c in case.downloads if (c.nbytes or 0) >= LEAST_UNREAD_BYTES]
    # Another thread could have read it while this one was in OpenCL.
    calls = sorted(_calls(case)) if large and case.has_one_thread else []
    in_calls_ns, found = [0, *accumulate(ns for _, ns in calls)], {}
    for same in grouped(large, replaces).values():
        for first, second in pairwise(same):
            start, end = first.returned_ns or 0, second.returned_ns or 0
            since, until = (bisect_left(calls, (moment,)) for moment in (start, end))
            free_ns = max(end - start - (in_calls_ns[until] - in_calls_ns[since]), 0)
            blocked = first.id in case.blocking_waits
            if blocked and free_ns * rate < (first.nbytes or 0) <= (second.nbytes or 0):
                found[first.id] = free_ns
    return found


def _calls(case: Case) -> list[tuple[int, int]]:
    """The start and the length of each stay in OpenCL or in comparing bytes."""
    stays = [(c.called_ns or 0, call_ns(c)) for c in case.commands]
    stays += ((c.returned_ns or 0, c.hashing_ns) for c in case.commands if c.hashing_ns)
    stays += ((c.start_ns, c.end_ns - c.start_ns + c.hashing_ns) for c in case.timeline.objects)
    waits = (w for w in case.timeline.waits if w.call in ("finish", "wait", "poll", "flush"))
    return stays + [(wait.start_ns, wait.end_ns - wait.start_ns) for wait in waits]
