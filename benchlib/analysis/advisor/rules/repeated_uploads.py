"""The same bytes go up again and again."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case, Upload
from benchlib.analysis.advisor.grouping import by_line, grouped
from benchlib.analysis.advisor.handovers import checked
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.kinds import (
    DEVICE_COPY,
    READ_ONLY,
    UPLOAD,
)
from benchlib.model.timeline import Command

PRECEDENCE = Precedence.NEEDLESS
LEAST_REPEATS = 3
LEAST_FILLED_BYTES = 16_384


def suggest(case: Case) -> Iterator[Suggestion]:
    known = {upload.id: upload for upload in case.uploads}
    originals: dict[int | None, int | None] = {}
    for id in sorted(known, key=lambda id: id or 0):
        originals[id] = originals.get(known[id].twin, id)

    def is_needless(upload: Upload) -> bool:
        """Whether it repeats bytes in the same place. Equal rows in different places are needed."""
        twin = known.get(upload.twin)
        in_place = twin is not None and getattr(twin, "offset", 0) == getattr(upload, "offset", 0)
        return in_place or (upload.twin is None and (upload.nbytes or 0) >= LEAST_FILLED_BYTES)

    for own in by_line(case.uploads).values():
        repeats: list[Upload] = []
        twinned = (upload for upload in own if upload.likeness != "new" and is_needless(upload))
        for alike in grouped(twinned, attrgetter("nbytes")).values():  # A helper uploads much.
            # What was checked speaks for the line's other uploads, unless it found a change.
            contents = grouped(alike, lambda upload: originals[upload.id]).values()
            repeats += alike if checked(alike) else (u for c in contents if checked(c) for u in c)
        cause, change, is_kept = _words(case, repeats) if repeats else ("", None, False)
        if change and len(repeats) >= LEAST_REPEATS:
            about = topic.of_calls(repeats, UPLOAD)
            among = f", among {len(own):,} uploads there" if len(own) > 1.5 * len(repeats) else ""
            cause = f"{words.who(*about.lines)} {cause} ({checked(repeats)} checked in full){among}"
            saving = savings.without(case, repeats)
            yield Suggestion(about, cause + about.inside, change, saving, case.on_gpu or is_kept)


def _words(case: Case, repeats: list[Upload]) -> tuple[str, str | None, bool]:
    """The cause, the change, and whether the bytes are known to stay in their buffer.

    There is no change where it would be to fill or copy on a CPU, which an upload matches.
    """
    overwritten, size = _is_overwritten(case, repeats), words.size(repeats)
    likenesses = {upload.likeness for upload in repeats}
    if "uniform" in likenesses and "equal" not in likenesses and overwritten is not False:
        fill = "Fill the buffer on the device, with cl.enqueue_fill_buffer or Array.fill"
        cause = f"uploads {size} of one value {len(repeats):,} times"
        return cause, fill if case.on_gpu else None, False

    originals = len({upload.twin for upload in repeats} - {u.id for u in repeats} - {None})
    cause = f"uploads the same {size} {len(repeats) + originals:,} times"
    change = "Upload it once, before the loop"
    if originals > 1:
        cause = f"uploads {size} that went up before, {len(repeats):,} times"
        change = "Keep each on the device, and upload it only when it changes"
    restore = "restore it with cl.enqueue_copy from a second buffer"
    if _take_turns(case, repeats):
        change = "They take turns in one buffer: give each its own, if they fit, and upload once"
    elif overwritten:
        change += f". The device overwrites it, so {restore}"
        return cause, change if case.on_gpu else None, False
    elif overwritten is None:
        change += f" (if a kernel overwrites it, {restore})"
    return cause, change, overwritten is False


def _take_turns(case: Case, repeats: list[Upload]) -> bool:
    """Whether other bytes went to their place since they were last there."""
    ids, displaced = {upload.id for upload in repeats}, 0
    latest: dict[object, int | None] = {}
    for write in case.by_name.get(UPLOAD, ()):
        place = write.buffers, write.offset
        displaced += write.id in ids and latest.get(place, write.twin) != write.twin
        latest[place] = write.id
    return 2 * displaced > len(repeats)


def _is_overwritten(case: Case, repeats: list[Upload]) -> bool | None:
    """Whether commands write to the buffers that these go to. None if that is not known."""
    numbers = {n for u in repeats for n in (u.buffers if isinstance(u, Command) else [u.number])}
    for_kernels = numbers - {c.number for c in case.timeline.objects if c.flags & READ_ONLY}
    first_id, uses = min(upload.twin or upload.id or 0 for upload in repeats), set[str]()
    for command in case.commands:
        if (command.id or 0) < first_id or numbers.isdisjoint(command.buffers):
            continue
        if command.kind == "kernel":
            uses.update(how for number, how in case.access(command) if number in for_kernels)
        elif command.name in ("fill", DEVICE_COPY) and command.buffers[-1] in numbers:
            uses.add("w")
        elif command.name == "map":
            uses.add("?")
    return True if "w" in uses else None if "?" in uses else False
