"""Whether two buffers can change names, where a program copies one into the other."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from benchlib.analysis.dataflow.accesses import Access
from benchlib.analysis.dataflow.flow import Flow


class Copy(NamedTuple):
    """By one command, or by a download and an upload."""

    read: Access
    written: Access

    @property
    def moment(self) -> int:
        return self.written.command.called_ns or 0


def needed(flow: Flow, copies: list[Copy]) -> list[str] | None:
    """Which of these have to stay: the "first", the "last", or neither. None if others do.

    After a swap, the source holds what the destination did. So nothing may read it before it is
    overwritten, or at least those parts of it in which the two differed.
    """
    pairs = {frozenset((copy.read.buffer, copy.written.buffer)) for copy in copies}
    if len(pairs) != 1 or not flow.are_confined(pair := pairs.pop()) or len(pair) != 2:
        return None
    if not (all(map(flow.is_used_whole, pair)) and all(_is_whole(flow, c) for c in copies)):
        return None
    if any(use.command.twin for use in flow.uses(copies[0].read.buffer)):
        return None  # Other advice may drop an upload that repeats what the source held.
    *unread, last = (flow.is_unread(copy.read, copy.moment) for copy in copies)
    if all(unread):
        return [] if last else ["last"]
    updates = [_sole_update(flow, *each) for each in pairwise(copies)]
    if not all(a and b and flow.write_alike(a, b) for a, b in pairwise(updates)):
        return None
    return ["first"] if last else ["first", "last"]


def _is_whole(flow: Flow, copy: Copy) -> bool:
    read, written = copy
    sizes = {flow.sizes[read.buffer], flow.sizes[written.buffer], read.end, written.end}
    is_whole = len(sizes) == 1 and read.start == written.start == 0 and written.covers
    return is_whole and flow.is_unchanged(read, copy.moment)


def _sole_update(flow: Flow, earlier: Copy, later: Copy) -> Access | None:
    """The only write to either buffer between two copies, if it is the source's next use too."""
    update = flow.next_use(earlier.read, earlier.moment)
    is_sole = (
        update is not None
        and flow.write_before(later.written) is earlier.written
        and flow.write_before(later.read) is update
        and not any(a.reads for a in flow.of(update.command) if a.buffer == update.buffer)
    )
    return update if is_sole else None
