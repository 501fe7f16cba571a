"""Downloads are overwritten before the host can have read them."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from statistics import median

from benchlib.analysis.advisor import safety, savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.grouping import by_line
from benchlib.analysis.advisor.handovers import FASTEST_READING, unread
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.kinds import DOWNLOAD
from benchlib.model.units import duration

PRECEDENCE = Precedence.NEEDLESS
LEAST_DOWNLOADS = 3


def suggest(case: Case) -> Iterator[Suggestion]:
    reading_ns = unread(case, attrgetter("host_address"), FASTEST_READING)
    # The driver reads what the program uploads again, and that takes no host work.
    latest: dict[int | None, int | None] = {}
    for copy in case.commands if reading_ns else ():
        if copy.name == DOWNLOAD:
            latest[copy.host_address] = copy.id
        elif copy.kind == "transfer":
            reading_ns.pop(latest.get(copy.host_address), None)
    for upload in case.uploads:
        reading_ns.pop(upload.twin, None)
    if len(wasted := [c for c in case.downloads if c.id in reading_ns]) >= LEAST_DOWNLOADS:
        about, free = topic.of_calls(wasted, DOWNLOAD), duration(median(reading_ns.values()))
        cause = f"{about.count:,} downloads of {words.size(wasted)}{about.at} are each overwritten "
        cause += f"after {free} of host work, too soon to have been read"
        edit = "download only the steps that you need, or only the elements"
        saving = savings.without(case, wasted)
        condition = "no other thread or process reads that memory"
        # The user may find that more of these lines' downloads are not needed.
        lines = by_line(case.downloads)
        there = [download for line in about.lines for download in lines[line]] or wasted
        if case.matters(saving) and (change := safety.dropping(case, there, edit, condition)):
            yield Suggestion(about, cause, change, saving, predicted=True)
