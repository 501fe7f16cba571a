"""The same bytes go up again and again."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, grouped, line_of
from benchlib.analysis.advisor.handovers import (
    Upload,
    checked,
    upload_ns,
    uploads,
    uploads_cured,
    without_uploads,
)
from benchlib.analysis.advisor.objects import READ_ONLY
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence, Finding
from benchlib.model.kinds import DEVICE_COPY, UPLOAD
from benchlib.model.source import Source
from benchlib.model.timeline import Command
from benchlib.model.units import count, scaled

PRECEDENCE = Precedence.NEEDLESS
LEAST_REPEATS = 3
LEAST_FILLED_BYTES = 16_384


def suggest(case: Case) -> Iterator[Suggestion]:
    by_line = grouped(_repeats(case), lambda repeats: line_of(repeats[0]))
    for line, groups in by_line.items():
        repeats = [upload for group in groups for upload in group]
        if len(repeats) >= LEAST_REPEATS and (found := _suggestion(case, line, repeats)):
            yield found


def _repeats(case: Case) -> Iterator[list[Upload]]:
    """Groups of needless uploads, by line and size: a helper may upload changing data too."""
    known = {upload.id: upload for upload in uploads(case)}
    originals: dict[int | None, int | None] = {}
    for id in sorted(known, key=lambda id: id or 0):
        originals[id] = originals.get(known[id].twin, id)

    def is_needless(upload: Upload) -> bool:
        """Whether it repeats bytes in the same place. Equal rows in different places are needed."""
        twin = known.get(upload.twin)
        in_place = twin is not None and getattr(twin, "offset", 0) == getattr(upload, "offset", 0)
        return in_place or (upload.twin is None and (upload.nbytes or 0) >= LEAST_FILLED_BYTES)

    for alike in grouped(known.values(), lambda u: (line_of(u), u.nbytes)).values():
        twinned = [u for u in alike if u.likeness != "new" and is_needless(u)]
        contents = grouped(twinned, lambda upload: originals[upload.id]).values()
        # What was checked speaks for the line's other uploads, unless it found a change.
        yield from [twinned] if checked(twinned) else filter(checked, contents)


def _suggestion(case: Case, line: Source | None, repeats: list[Upload]) -> Suggestion | None:
    """None where the cure is to fill or copy on a CPU, which is no faster than an upload."""
    overwritten = _is_overwritten(case, repeats)
    likenesses = {upload.likeness for upload in repeats}
    uniform = "uniform" in likenesses and "equal" not in likenesses
    ids = {upload.id for upload in repeats}
    originals = len({upload.twin for upload in repeats} - ids - {None})
    size = scaled(median(upload.nbytes or 0 for upload in repeats), "B")
    proof = f"({checked(repeats)} checked in full)"

    change: str | None
    if uniform and overwritten is not False:
        cause = f"uploads {size} of one value {count(len(repeats), 'time')} {proof}"
        fill = "Fill the buffer on the device, with cl.enqueue_fill_buffer or Array.fill"
        change = fill if case.on_gpu else None
    else:
        if originals <= 1:
            cause = f"uploads the same {size} {count(len(repeats) + originals, 'time')}"
            change = "Upload it once, before the loop"
        else:
            cause = f"uploads {size} that went up before, {count(len(repeats), 'time')}"
            change = "Keep each on the device, and upload it only when it changes"
        cause += f" {proof}"
        restore = "restore it with cl.enqueue_copy from a second buffer"
        if _take_turns(case, repeats):
            change = (
                "They take turns in one buffer: give each its own, if they fit, and upload once"
            )
        elif overwritten:
            change = f"{change}. The device overwrites it, so {restore}" if case.on_gpu else None
        elif overwritten is None:
            change += f" (if a kernel overwrites it, {restore})"

    if change is None:
        return None
    if (all_there := sum(line_of(upload) == line for upload in uploads(case))) > 1.5 * len(repeats):
        cause += f", among {all_there:,} uploads there"
    writes = any(isinstance(upload, Command) for upload in repeats)
    return Suggestion(
        Finding("repeated uploads", UPLOAD, sum(map(upload_ns, repeats)), len(repeats), line),
        f"{words.who(line)} {cause}{words.inside(repeats)}",
        change,
        partial(without_uploads, case, repeats),
        "predicted" if case.on_gpu or overwritten is False else "at most",
        uploads_cured(case, repeats),
        Evidence("command", UPLOAD, source=line) if writes else Evidence(source=line),
    )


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
