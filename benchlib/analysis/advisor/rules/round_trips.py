"""Bytes that came down go back up unchanged."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, command_costs, grouped, host_costs, line_of
from benchlib.analysis.advisor.handovers import (
    FASTEST_READING,
    Upload,
    checked,
    downloads,
    unread,
    upload_ns,
    uploads,
    uploads_cured,
    without_uploads,
)
from benchlib.analysis.advisor.objects import lives
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.advice import Evidence, Finding
from benchlib.model.kinds import UPLOAD
from benchlib.model.timeline import Command
from benchlib.model.units import count, scaled

PRECEDENCE = Precedence.ROOT_CAUSE
LEAST_TRIPS = 3
BRISK_READING = 16
"""Bytes per ns, as in a sum by NumPy."""


def suggest(case: Case) -> Iterator[Suggestion]:
    came_down = {download.id: download for download in downloads(case)}
    sent_back = (upload for upload in uploads(case) if upload.twin in came_down)
    for back in grouped(sent_back, lambda u: (came_down[u.twin].source, u.source)).values():
        if len(back) >= LEAST_TRIPS and checked(back):
            yield _suggestion(case, [came_down[upload.twin] for upload in back], back)


def _suggestion(case: Case, fetched: list[Command], back: list[Upload]) -> Suggestion:
    def were_unread(rate: int) -> bool:
        hurried = unread(case, line_of, rate)
        return 2 * sum(download.id in hurried for download in fetched) > len(fetched)

    # Where the host had time to read the downloads, only the uploads are taken to be needless.
    needless = fetched if were_unread(BRISK_READING) else []
    is_certain = not needless or were_unread(FASTEST_READING)
    change = "Pass the buffer to the next kernel, or swap the two buffers, and drop the upload"
    if _cross_contexts(case, fetched[0], back[0]):
        change, is_certain = "Put both queues in one context, and pass the buffer on", False
    if needless:
        change += ". Download only what the host reads"

    down, up = line_of(fetched[0]), line_of(back[0])
    size = scaled(median(upload.nbytes or 0 for upload in back), "B")
    return Suggestion(
        Finding("round trips", UPLOAD, sum(map(upload_ns, [*back, *needless])), len(back), up),
        f"{words.who(down)} downloads {size}, which {'it' if up == down else words.who(up)} "
        f"uploads again, {count(len(back), 'time')} (unchanged in the {checked(back):,} "
        f"checked in full){words.inside(back)}",
        change,
        partial(_without_trips, case, back, needless),
        "predicted" if is_certain else "at most",
        uploads_cured(case, back) | command_costs(needless) | host_costs(needless),
        Evidence("command"),
        [source for source in (down, up) if source],
    )


def _cross_contexts(case: Case, download: Command, upload: Upload) -> bool:
    """Whether they seem to be in different contexts. No record names a queue's context."""
    if not isinstance(upload, Command):
        return len(lives(case, "context")) > 1
    queues = {(command.device, command.queue) for command in (download, upload)}
    return len(queues) > 1 and (download.device != upload.device or len(lives(case, "context")) > 1)


def _without_trips(case: Case, back: list[Upload], fetched: list[Command], replay: Replay) -> None:
    without_uploads(case, back, replay)
    replay.remove(fetched)
