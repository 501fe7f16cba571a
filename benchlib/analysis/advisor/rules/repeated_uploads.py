"""The same bytes go up again and again."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case, Upload
from benchlib.analysis.advisor.grouping import by_line
from benchlib.analysis.advisor.handovers import buffer_of, checked, has_new_buffer, were_ready
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.kinds import UPLOAD
from benchlib.model.sums import grouped
from benchlib.model.timeline import Command

PRECEDENCE = Precedence.NEEDLESS
LEAST_REPEATS = 3
LEAST_FILLED_BYTES = 16_384

Contents = dict[int | None, int | None]
"""By the id of each upload, that of the first which had the same bytes, as far as was seen."""


class _Edit(NamedTuple):
    change: str
    needless: list[Upload]
    condition: str = ""


def suggest(case: Case) -> Iterator[Suggestion]:
    contents: Contents = {}
    for upload in sorted(case.uploads, key=lambda upload: upload.id or 0):
        contents[upload.id] = contents.get(upload.twin, upload.id)

    for own in by_line(case.uploads).values():
        repeats = _repeats(own, contents)
        if len(repeats) < LEAST_REPEATS or not case.matters(savings.without(case, repeats)):
            continue
        if not (were_ready(case, own) and all(map(case.flow.is_plain, map(buffer_of, own)))):
            continue
        stays = _in_new_buffers if has_new_buffer(case, repeats[-1]) else _in_place
        edit, change = stays(case, own, repeats, contents), None
        if edit and len(edit.needless) >= LEAST_REPEATS:
            # Which of them repeat is the program's to find out, and may be any but the first.
            change = safety.dropping(case, own[1:], edit.change, edit.condition)
        # On a CPU, a fill or a copy is no faster than an upload.
        elif case.on_gpu and (edit := _on_the_device(case, own, repeats, contents)):
            change = _in_their_place(case, own, edit)
        if edit and change:
            about, needless = topic.of_calls(edit.needless, UPLOAD), edit.needless
            cause = f"{words.who(*about.lines)} {_cause(own, needless, contents)}{about.inside}"
            yield Suggestion(about, cause, change, savings.without(case, needless), True)


def _repeats(own: list[Upload], contents: Contents) -> list[Upload]:
    """Those that seem to repeat earlier bytes, or to be all one value."""
    found: list[Upload] = []
    alike = (u for u in own if u.likeness not in ("unknown", "new"))
    seeming = (u for u in alike if contents[u.id] != u.id or (u.nbytes or 0) >= LEAST_FILLED_BYTES)
    for same in grouped(seeming, attrgetter("nbytes")).values():
        # What was checked speaks for the line's other uploads, unless it found a change.
        groups = grouped(same, lambda upload: contents[upload.id]).values()
        found += same if checked(same) else (u for group in groups if checked(group) for u in group)
    return [upload for upload in found if upload.twin is None or upload.twin in contents]


def _in_place(
    case: Case, own: list[Upload], repeats: list[Upload], contents: Contents
) -> _Edit | None:
    """The edit for buffers whose range only this line writes."""
    flow = case.flow
    writes = [flow.of(upload)[0] for upload in own if isinstance(upload, Command)]
    places = grouped(writes, attrgetter("buffer", "start", "end")).values()
    before = {b.command.id: a for same in places for a, b in pairwise(same)}
    if any(
        flow.write_before(w) is not before[w.command.id] for w in writes if w.command.id in before
    ):
        return None
    again = [u for u in repeats if u.id in before and contents[u.id] != u.id]
    same = [u for u in again if contents[before[u.id].command.id] == contents[u.id]]
    if len(places) == 1 and _have_one_content(own, contents):
        return _Edit("upload it once, the first time", same, _unchanged("that array", same))
    if 2 * len(same) >= len(again):
        return _Edit("upload it only when it changes", same)
    arrays = grouped(own, lambda upload: isinstance(upload, Command) and upload.host_address)
    if (
        all(len({contents[upload.id] for upload in same}) == 1 for same in arrays.values())
        and all(write.end - write.start == flow.sizes[write.buffer] for write in writes)
        and all(flow.is_used_whole(buffer) for buffer in set(map(buffer_of, own)))
        and (len(places) == 1 or _can_be_shared(case, own))
    ):
        change = "give each a buffer of its own, if they fit, and upload it once"
        return _Edit(change, again, _unchanged("those arrays", again))
    return None


def _in_new_buffers(
    case: Case, own: list[Upload], repeats: list[Upload], contents: Contents
) -> _Edit | None:
    """The edit for buffers that are made for one upload, and then only read."""
    flow, again = case.flow, [upload for upload in repeats if contents[upload.id] != upload.id]
    have_arrived = all(not isinstance(u, Command) or u.id in case.blocking_waits for u in own)
    if (
        not all(has_new_buffer(case, upload) for upload in own)
        or not _can_be_shared(case, own)
        or not (have_arrived or flow.are_confined(map(buffer_of, own)))
    ):
        return None
    if _have_one_content(own, contents):
        return _Edit("upload it once, and keep that buffer", again, _unchanged("that array", again))
    return _Edit("keep each on the device, and upload it only when it changes", again)


def _can_be_shared(case: Case, own: list[Upload]) -> bool:
    """Whether two of their buffers can become one. Nothing else may write them."""
    uses = (use for buffer in set(map(buffer_of, own)) for use in case.flow.uses(buffer))
    writers = {use.command.id for use in uses if use.writes}
    return writers <= {upload.id for upload in own} and not case.has_several_contexts


def _on_the_device(
    case: Case, own: list[Upload], repeats: list[Upload], contents: Contents
) -> _Edit | None:
    """The edit for bytes that may have been overwritten since."""
    if any((upload.nbytes or 0) < LEAST_FILLED_BYTES for upload in own):
        return None  # A small copy costs what a small upload does.
    likenesses = {upload.likeness for upload in own}
    if (
        "uniform" in likenesses
        and likenesses <= {"uniform", "alike"}
        and _are_flat(case, own, contents)
    ):
        condition = f"it is always all one value (as in the {checked(repeats):,} checked in full)"
        return _Edit("fill the buffer with cl.enqueue_fill_buffer", repeats, condition)
    if _have_one_content(own, contents):
        change = f"upload it once to a second buffer{safety.for_each_context(case)}, and "
        change += "restore it from there with cl.enqueue_copy"
        return _Edit(change, own[1:], _unchanged("that array", repeats))
    return None


def _in_their_place(case: Case, own: list[Upload], edit: _Edit) -> safety.Change:
    """Unlike them its command does not block, which matters unless one queue orders all uses."""
    if case.flow.are_confined(map(buffer_of, own)):
        change = safety.dropping(case, own, edit.change, edit.condition)
        if change and safety.fits(case, change):
            return change
    return safety.Change(safety.provided(case, f"{edit.change}(…).wait()", edit.condition))


def _are_flat(case: Case, own: list[Upload], contents: Contents) -> bool:
    """One that is "alike" looks all one value, or else like its twin, which may not."""
    flat = {u.id for u in case.uploads if u.likeness == "uniform"}
    flat |= {u.id for u in case.uploads if u.likeness == "alike" and not u.twin}
    return all(upload.id in flat or contents[upload.id] in flat for upload in own)


def _have_one_content(own: list[Upload], contents: Contents) -> bool:
    return len({contents[upload.id] for upload in own}) == 1 and bool(checked(own))


def _unchanged(what: str, uploads: list[Upload]) -> str:
    return f"the host never changes {what} {words.checked(checked(uploads), len(uploads))}"


def _cause(own: list[Upload], needless: list[Upload], contents: Contents) -> str:
    size, distinct = words.size(needless), {contents[upload.id] for upload in needless}
    if any(contents[upload.id] == upload.id for upload in needless[1:]):
        return f"uploads {size} of one value {len(needless):,} times"
    if len(distinct) == 1 and len(own) <= len(needless) + 1:
        return f"uploads the same {size} {len(own):,} times"
    return f"uploads {size} that went up before, in {len(needless):,} of {len(own):,} uploads"
