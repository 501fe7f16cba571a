"""Downloads are overwritten before the host can have read them."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from statistics import median

from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, command_costs, host_costs, lines_of
from benchlib.analysis.advisor.handovers import FASTEST_READING, downloads, unread, uploads
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.advice import Evidence, Finding
from benchlib.model.kinds import DOWNLOAD
from benchlib.model.units import count, duration, scaled

PRECEDENCE = Precedence.NEEDLESS
LEAST_DOWNLOADS = 3


def suggest(case: Case) -> Iterator[Suggestion]:
    reading_ns = unread(case, attrgetter("host_address"), FASTEST_READING)
    # The driver reads what the program uploads again, and that takes no host work.
    latest: dict[int | None, int | None] = {}
    for copy in case.transfers if reading_ns else ():
        if copy.name == DOWNLOAD:
            latest[copy.host_address] = copy.id
        else:
            reading_ns.pop(latest.get(copy.host_address), None)
    for upload in uploads(case):
        reading_ns.pop(upload.twin, None)
    wasted = [download for download in downloads(case) if download.id in reading_ns]
    if len(wasted) < LEAST_DOWNLOADS:
        return
    lines = lines_of(wasted)
    size = scaled(median(download.nbytes or 0 for download in wasted), "B")
    free = duration(median(reading_ns[download.id] for download in wasted))
    cost_ns = sum(download.duration_ns for download in wasted)
    yield Suggestion(
        Finding("unread downloads", DOWNLOAD, cost_ns, len(wasted), lines.first),
        f"{count(len(wasted), 'download')} of {size}{words.at(*lines)}{words.inside(wasted)} "
        f"are each overwritten after {free} of host work, too soon to have been read",
        "Download only the steps that you need, or only the elements",
        lambda replay: replay.remove(wasted),
        "predicted",
        command_costs(wasted) | host_costs(wasted),
        Evidence("command", DOWNLOAD, source=lines.sole),
        lines,
    )
