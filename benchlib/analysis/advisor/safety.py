"""The sentence for an edit, with all that it needs to be safe: by itself, and with other advice."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import Call
from benchlib.analysis.dataflow.flow import Loss
from benchlib.model.sums import grouped
from benchlib.model.timeline import Command, ObjectCall, Wait

NOT_EXPOSED = "the host reads no buffer directly (USE_HOST_PTR, SVM)"
LAST_BITS = "the last bits of floating-point results may change"
_BEARABLE = Loss.NOTHING, Loss.MAYBE_A_RESULT


class Change(NamedTuple):
    """A sentence, with the calls that it takes away and the buffers that it swaps."""

    text: str
    dropped: Sequence[Command | Wait] = ()
    swapped: Collection[int] = ()


def provided(case: Case, edit: str, *conditions: str) -> str:
    """The sentence for an edit that the flow allows, led by what the user has to check."""
    unrecorded = "the unrecorded calls were like these" * case.flow.begins_late
    cut = "the calls before the cut were like these" if case.is_cut else unrecorded
    if leading := " and ".join(filter(None, (*conditions, cut))):
        return f"If {leading}, {edit}"
    return edit[0].upper() + edit[1:]


def dropping(
    case: Case, calls: Iterable[Call], edit: str, condition: str = "", swapped: Collection[int] = ()
) -> Change | None:
    """The same for an edit that takes these calls away. None if they order anything."""
    gone = [call for call in calls if not isinstance(call, ObjectCall)]
    ids = [call.id for call in gone if isinstance(call, Command)]
    gone += filter(None, map(case.blocking_waits.get, ids))
    if (loss := case.flow.loss_without(gone)) not in _BEARABLE:
        return None
    if any(isinstance(call, Wait) for call in gone) and stamps_later(case) not in edit:
        edit += ", and wait for an event before reading its profile"
    exposed = NOT_EXPOSED * (loss is Loss.MAYBE_A_RESULT)
    earlier = "no unrecorded command was still running" * case.flow.may_order_earlier(gone)
    return Change(provided(case, edit, condition, exposed, earlier), gone, swapped)


def fits(case: Case, change: Change) -> bool:
    """Whether a user can follow it along with the advice so far.

    Of two waits either may be enough, and each of two swaps counts on the other's copy.
    """
    both = [*change.dropped, *case.dropped]
    may_clash = case.dropped and case.flow.may_order(change.dropped)
    is_ordered = not may_clash or case.flow.loss_without(both) in _BEARABLE
    return is_ordered and case.swapped.isdisjoint(change.swapped)


def note(case: Case, change: Change) -> None:
    """It is now part of the advice."""
    case.dropped += change.dropped
    case.swapped.update(change.swapped)


def can_be_one(case: Case, kernels: list[ObjectCall]) -> bool:
    """Of one name. Those that are launched side by side may each hold other arguments."""
    called = sorted(c.called_ns or 0 for c in case.launches_of({k.name for k in kernels}))

    def gives_way(old: ObjectCall, new: ObjectCall) -> bool:
        end = case.release_of(old)
        return end is not None and bisect(called, end.start_ns) <= bisect(called, new.start_ns)

    threads = grouped(kernels, attrgetter("track.thread")).values()
    return all(gives_way(*pair) for own in threads for pair in pairwise(own))


def in_a_copy(case: Case, launches: list[Command]) -> str:
    """What to add to an edit of their kernel that suits none of its other launches."""
    all_of_it = sum(op.count for op in case.operations if op.name == launches[0].name)
    return ", in a copy of it for these launches" * (all_of_it > len(launches))


def same_flags(case: Case, buffers: Iterable[int]) -> str:
    """What to add to an edit by which these buffers take each other's place."""
    return ", and make both READ_WRITE" * case.flow.differ_in_access(buffers)


def for_each_context(case: Case) -> str:
    """What to add to an edit that has an object made once."""
    return " for each context" * case.has_several_contexts


def stamps_later(case: Case) -> str:
    """What to add to an edit that has the program wait later."""
    does = any(c.after_stamps for c in (*case.commands[1:], *case.timeline.markers))
    return ", and read the events' profiles only then" * does
