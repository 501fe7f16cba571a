"""A kernel's first launch: it bears the program's build, and the driver may compile for it."""

from __future__ import annotations

import attrs

from benchlib.intercept.columns import intervals_of, last_end_before, sort_intervals
from benchlib.intercept.records import CALLED
from benchlib.model.timeline import MIN_WARMUP_NS
from benchlib.recording.activity import Activity
from benchlib.recording.window import Group, count_records

MAX_SHAPES = 4_096

_COMPILES_AT_LAUNCH = "Portable Computing Language"
"""PoCL stamps SUBMIT once a command's prerequisites are met, and then compiles for each new work
size. Intel stamps it at the flush, so there the time up to START is spent behind other commands."""
_NEIGHBOURS = 64


def split_off_first(group: Group) -> list[Group]:
    """The group, with a launch that is the first of its work size in a group of its own."""
    site = group.site
    if site.kind != "kernel" or not site.program or not site.queue:
        return [group]
    shapes = site.program.launched.setdefault((site.name, site.queue.device), set())
    shape = site.local_size or ("global", site.global_size)  # The driver derives the local size.
    if shape in shapes or len(shapes) >= MAX_SHAPES:
        return [group]
    build_ns = 0 if shapes else site.program.build_ns
    shapes.add(shape)

    called = group.records[CALLED]
    earliest = called.index(min(called))
    parts = dict(group.records.split_by([at == earliest for at in range(len(called))]))
    first = attrs.evolve(group, records=parts.pop(True), build_ns=build_ns, first=True)
    return [first, *(attrs.evolve(group, records=rest) for rest in parts.values())]


def find_warmups(activity: Activity, groups: list[Group]) -> None:
    """Set `warmup_ns`: how long a first launch stood ready on an idle device, being compiled."""
    firsts = [group for group in groups if group.first]
    for device in activity.devices.all:
        if not firsts or device.label.platform != _COMPILES_AT_LAUNCH:
            continue
        latest = activity.window.commands.latest(count_records(groups) + _NEIGHBOURS)
        near = device.timed_among(latest)
        intervals = sort_intervals(b"".join(intervals_of(each.records.values, 0) for each in near))
        for group in device.timed_among(firsts):
            (record,) = group.records
            ready = max(record.queued, record.submit)
            if record.start - ready >= MIN_WARMUP_NS:
                ready = max(ready, last_end_before(intervals, record.start))
                group.warmup_ns = max(record.start - ready, 0)
