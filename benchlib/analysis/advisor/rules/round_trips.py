"""Bytes that came down go back up unchanged."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case, Upload
from benchlib.analysis.advisor.grouping import grouped, lines_of
from benchlib.analysis.advisor.handovers import FASTEST_READING, checked, unread
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence
from benchlib.model.kinds import (
    UPLOAD,
)
from benchlib.model.source import whole_line
from benchlib.model.timeline import Command

PRECEDENCE = Precedence.ROOT_CAUSE
LEAST_TRIPS = 3
BRISK_READING = 16
"""Bytes per ns, as in a sum by NumPy."""


def suggest(case: Case) -> Iterator[Suggestion]:
    came_down = {download.id: download for download in case.downloads}
    sent_back = (upload for upload in case.uploads if upload.twin in came_down)
    for back in grouped(sent_back, lambda u: (came_down[u.twin].source, u.source)).values():
        if len(back) >= LEAST_TRIPS and checked(back):
            yield _suggestion(case, [came_down[upload.twin] for upload in back], back)


def _suggestion(case: Case, fetched: list[Command], back: list[Upload]) -> Suggestion:
    def were_unread(rate: int) -> bool:
        hurried = unread(case, lambda download: whole_line(download.source), rate)
        return 2 * sum(download.id in hurried for download in fetched) > len(fetched)

    # Where the host had time to read the downloads, only the uploads are taken to be needless.
    needless = fetched if were_unread(BRISK_READING) else []
    is_certain = not needless or were_unread(FASTEST_READING)
    change = "Pass the buffer to the next kernel, or swap the two buffers, and drop the upload"
    if _cross_contexts(case, fetched[0], back[0]):
        change, is_certain = "Put both queues in one context, and pass the buffer on", False
    if needless:
        change += ". Download only what the host reads"

    about, down, up = topic.of_calls([*needless, *back], UPLOAD), lines_of(fetched), lines_of(back)
    return Suggestion(
        attrs.evolve(about, count=len(back), lines=down + up, evidence=Evidence("command")),
        f"{words.who(*down)} downloads {words.size(back)}, which "
        f"{'it' if up == down else words.who(*up)} uploads again, {len(back):,} times (unchanged "
        f"in the {checked(back):,} checked in full){about.inside}",
        change,
        savings.without(case, [*needless, *back]),
        is_certain,
    )


def _cross_contexts(case: Case, download: Command, upload: Upload) -> bool:
    """Whether they seem to be in different contexts. No record names a queue's context."""
    several = len(case.made("context")) > 1
    if not isinstance(upload, Command):
        return several
    return download.device != upload.device or (several and download.queue != upload.queue)
