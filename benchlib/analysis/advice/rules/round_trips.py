"""Bytes that came down go back up unchanged."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchlib.analysis.advice import words
from benchlib.analysis.advice.case import (
    Case,
    command_costs,
    grouped,
    host_costs,
    line_of,
)
from benchlib.analysis.advice.handovers import (
    Upload,
    checked,
    downloads,
    unread,
    upload_ns,
    uploads,
    uploads_cured,
    without_uploads,
)
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.analysis.advice.trial import Trial
from benchlib.model.advice import Evidence
from benchlib.model.kinds import UPLOAD
from benchlib.model.source import whole_line
from benchlib.model.timeline import Command
from benchlib.model.units import count, scaled

PRECEDENCE = Precedence.ROOT_CAUSE
LEAST_TRIPS = 3
BRISK_READING = 16
"""Bytes per ns, as in a sum by NumPy."""


def suggest(case: Case) -> Iterator[Suggestion]:
    came_down = {download.id: download for download in downloads(case)}
    sent_back = (upload for upload in uploads(case) if upload.twin in came_down)
    routes = grouped(sent_back, lambda u: (came_down[u.twin].source, u.source))
    never_read = unread(case, line_of, BRISK_READING) if routes else {}
    for (down, up), back in routes.items():
        if len(back) < LEAST_TRIPS or not checked(back):
            continue
        fetched = [came_down[upload.twin] for upload in back]
        # The host may have had a use for them, and then only the uploads are needless.
        both = 2 * sum(download.id in never_read for download in fetched) > len(fetched)
        needless = fetched if both else []
        cost_ns = sum(map(upload_ns, [*back, *needless]))
        size = scaled(median(upload.nbytes or 0 for upload in back), "B")
        again = "it" if whole_line(up) == whole_line(down) else words.who(up)
        drop = "Drop both copies" if both else "Drop the upload"
        yield Suggestion(
            Finding("round trips", UPLOAD, cost_ns, len(back), up),
            f"{words.who(down)} downloads {size} and {again} uploads the same bytes, "
            f"{count(len(back), 'time')} ({checked(back)} checked in full){words.inside(back)}",
            f"{drop}: pass the buffer to the next kernel, or swap the two buffers",
            partial(_without_trips, case, back, needless),
            "predicted",
            uploads_cured(case, back) | command_costs(needless) | host_costs(needless),
            Evidence("command"),
            [source for source in (down, up) if source],
        )


def _without_trips(case: Case, back: list[Upload], fetched: list[Command], trial: Trial) -> None:
    without_uploads(case, back, trial)
    trial.remove(fetched)
