"""`observe`: a callback for each kernel launch, as it is folded."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from benchlib.api import get_benchmark
from benchlib.intercept import stream
from benchlib.peers.aparapi import ProfileReport, report_of
from benchlib.recording import fold, freeze_timeline, wiring
from benchlib.recording.recording import Recording
from benchlib.recording.window import Group
from benchlib.runtime.faults import warn_once
from benchlib.runtime.undo import Undo


def observe(observer: Callable[[ProfileReport], object]) -> Undo:
    """Call `observer` with a `ProfileReport` for each launch, on the thread that folds it.

    An exception in it becomes one warning. It stays until `.undo()`, or its `with` block's end.
    """
    if not callable(observer):
        raise TypeError(f"an observer is a function of one report, not {observer!r}")
    reports: deque[ProfileReport] = deque()

    def listen(recording: Recording, groups: list[Group]) -> None:
        reports.extend(_reports(recording, groups))

    def deliver() -> None:
        while reports:
            try:
                observer(reports.popleft())
            except Exception as error:
                warn_once("observer", f"the observer {observer!r} raised {error!r}")

    def undo() -> None:
        stream.collect()
        fold.listeners.remove(listen)
        stream.afterwards.remove(deliver)
        stream.want("eager", -1)

    if get_benchmark().enabled:
        wiring.attach()
    stream.collect()
    fold.listeners.append(listen)
    stream.afterwards.append(deliver)
    stream.want("eager", 1)
    return Undo(undo)


def _reports(recording: Recording, groups: list[Group]) -> list[ProfileReport]:
    activity = fold.activity_of(recording)
    timed = [group for group in groups if group.site.type and group.site.outcome == "timed"]
    launches = [group for group in timed if group.site.kind == "kernel"]
    if not launches:
        return []
    devices = [freeze_timeline.device(recording, each, timed) for each in activity.devices.all]
    commands = freeze_timeline.commands(recording, launches, 1 << 62, activity.totals.launches)
    return [report_of(command, devices[command.device]) for command in commands]
