"""Bytes that came down go back up unchanged."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case, Upload
from benchlib.analysis.advisor.grouping import are_on_several_threads, by_line, lines_of
from benchlib.analysis.advisor.handovers import (
    FASTEST_READING,
    buffer_of,
    checked,
    has_new_buffer,
    unread,
    were_ready,
)
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.dataflow import swaps
from benchlib.analysis.dataflow.accesses import Access
from benchlib.model.advice import Evidence
from benchlib.model.kinds import UPLOAD
from benchlib.model.source import whole_line
from benchlib.model.timeline import Command

PRECEDENCE = Precedence.ROOT_CAUSE
LEAST_TRIPS = 3
BRISK_READING = 16
"""Bytes per ns, as in a sum by NumPy."""
_COPY = "copy it on the device with cl.enqueue_copy"


class _Trip(NamedTuple):
    read: Access
    upload: Upload

    @property
    def moment(self) -> int:
        upload = self.upload
        return (upload.called_ns if isinstance(upload, Command) else upload.start_ns) or 0


def suggest(case: Case) -> Iterator[Suggestion]:
    came_down = {download.id: download for download in case.downloads}
    for own in by_line(case.uploads).values():
        back = [u for u in own if u.twin in came_down and u.likeness != "changed"]
        fetched = [came_down[upload.twin] for upload in back]
        if len(back) < LEAST_TRIPS or not checked(back) or len(lines_of(fetched)) > 1:
            continue
        if case.matters(savings.without(case, [*fetched, *back])):
            trips = [_Trip(case.flow.of(d)[0], u) for d, u in zip(fetched, back, strict=True)]
            yield from _suggestions(case, own, trips)


def _suggestions(case: Case, own: list[Upload], trips: list[_Trip]) -> Iterator[Suggestion]:
    fetched, back = [trip.read.command for trip in trips], [trip.upload for trip in trips]
    buffers = {buffer for trip in trips for buffer in (trip.read.buffer, buffer_of(trip.upload))}
    if not (edit := _edit(case, own, trips, buffers)):
        return

    def were_unread(rate: int) -> bool:
        hurried = unread(case, lambda download: whole_line(download.source), rate)
        return 2 * sum(download.id in hurried for download in fetched) > len(fetched)

    # Where the host had time to read the downloads, only the uploads are taken to be needless.
    still_waits = ".wait()" in edit
    needless = fetched if were_unread(BRISK_READING) and not still_waits else []
    edit += ". Download only what this or another process reads" * bool(needless)
    # On a CPU, a copy is no faster than an upload.
    if not (gone := [*needless, *back] if case.on_gpu or _COPY not in edit else needless):
        return
    down, up = lines_of(fetched), lines_of(back)
    proof = words.checked(checked(back), len(back))
    condition = f"the host never changes it in between {proof}" * ("changed it" not in edit)
    # The edit reaches all the transfers of its lines.
    downloads = [c for c in case.downloads if whole_line(c.source) in down] if needless else []
    dropped: list[Upload] = [] if still_waits else [*downloads, *own]
    swapped = buffers if edit.startswith("swap") else ()
    if change := safety.dropping(case, dropped, edit, condition, swapped):
        about = topic.of_calls(gone, UPLOAD)
        yield Suggestion(
            attrs.evolve(about, count=len(back), lines=down + up, evidence=Evidence("command")),
            f"{words.who(*down)} downloads {words.size(back)}, which "
            f"{'it' if up == down else words.who(*up)} uploads again, {len(back):,} times"
            + about.inside,
            change,
            savings.without(case, gone),
            predicted=_COPY not in edit and (not needless or were_unread(FASTEST_READING)),
        )


def _edit(case: Case, own: list[Upload], trips: list[_Trip], buffers: set[int]) -> str | None:
    flow = case.flow
    if not (were_ready(case, own) and all(map(flow.is_plain, buffers))):
        return None
    if not all(flow.is_unchanged(trip.read, trip.moment) for trip in trips):
        return None
    copies = [swaps.Copy(read, flow.of(u)[0]) for read, u in trips if isinstance(u, Command)]
    in_place = len(copies) == len(trips) and all(a.has_range_of(b) for a, b in copies)
    # The first pass may bring the data that the host began with.
    begins_with_upload = own[0] is not trips[0].upload
    if len(own) > len(trips) + begins_with_upload:
        is_safe = in_place and _are_edits(own[begins_with_upload:], trips)
        return "upload it only when the host has changed it" if is_safe else None

    later = " after the first time" * (begins_with_upload or case.is_cut)
    if in_place:
        return f"leave the upload out{later}"
    if any(a.buffer == b.buffer and a.overlaps(b) for a, b in copies):
        return None  # OpenCL refuses such a copy.
    if len({device.platform for device in case.snapshot.devices}) > 1:
        return None  # They can share no context.
    if case.has_several_contexts or not flow.are_confined(buffers):
        # Another thread may have been told that the source is free once it has come down.
        writers = (use.command for b in buffers for use in flow.uses(b) if use.writes)
        contexts = "put the queues in one context, and " * case.has_several_contexts
        return None if are_on_several_threads(writers) else f"{contexts}{_COPY}(…).wait(){later}"
    if all(_is_handed_on(case, trip) for trip in trips) and not _outlives(case, trips):
        return (
            f"pass the buffer on in place of the new one{later}{safety.same_flags(case, buffers)}"
        )
    kept = swaps.needed(flow, copies) if len(copies) == len(own) else None
    if kept is not None and case.swapped.isdisjoint(buffers):
        kept = sorted({*kept, *["first"] * case.is_cut})
        return words.swap(kept) + safety.same_flags(case, buffers)
    return f"{_COPY}{later}"


def _are_edits(own: list[Upload], trips: list[_Trip]) -> bool:
    """Whether the line's other uploads go to the same range, with bytes that the host has made."""
    back = {id(trip.upload) for trip in trips}
    ranges = {(u.buffers, u.offset, u.nbytes) if isinstance(u, Command) else None for u in own}
    return len(ranges) == 1 and all(id(u) in back or u.likeness in ("new", "changed") for u in own)


def _is_handed_on(case: Case, trip: _Trip) -> bool:
    """Whether the old buffer is no longer used, and the new one is just like it."""
    flow, read = case.flow, trip.read
    is_whole = read.end - read.start == flow.sizes[read.buffer]
    return is_whole and has_new_buffer(case, trip.upload) and not flow.next_use(read, trip.moment)


def _outlives(case: Case, trips: list[_Trip]) -> bool:
    """Whether the program may yet read an old buffer, after the new one has been written."""
    held = (trip.upload for trip in trips if trip.read.buffer not in case.flow.released)
    return any(a.writes and a.command is not u for u in held for a in case.flow.uses(buffer_of(u)))
