"""The hot path for folding: reading finished commands' stamps into the books."""

from __future__ import annotations

from typing import Any

from benchlib.record.commands import Command
from benchlib.record.compiled import twin
from benchlib.record.ledger import INTERVAL

# Fixed by the OpenCL standard.
QUEUED, SUBMIT, START, END = 0x1280, 0x1281, 0x1282, 0x1283


def delays_ns(queued: int, submit: int, start: int) -> tuple[int, int]:
    """QUEUED to SUBMIT and SUBMIT to START, neither negative where the stamps are out of order."""
    handed_over = min(max(submit, queued), start)
    return max(handed_over - queued, 0), start - handed_over


@twin
def read_stamps(
    commands: list[Command], timed: list[Command], spent: list[Any], unavailable: type[Exception]
) -> list[Command]:
    """Book the commands whose stamps are sound, and return the others.

    Those booked go to `timed`, and their events to `spent` for the caller to release.
    `unavailable` is what an event without stamps raises.
    """
    doubtful = []
    for command in commands:
        event = command.event
        if event is None:
            continue
        stamp = event.get_profiling_info
        try:
            queued, submit, start, end = stamp(QUEUED), stamp(SUBMIT), stamp(START), stamp(END)
        except unavailable:
            queued = 0
        # Of a failed command NVIDIA zeroes QUEUED, and Intel START.
        if not (0 < queued < 1 << 63 and submit < 1 << 63 and 0 < start <= end < 1 << 63):
            doubtful.append(command)
            continue
        queued_ns, submitted_ns = delays_ns(queued, submit, start)

        route = command.route
        operation = route.operation
        interval = INTERVAL.pack(start, end, operation.serial)
        command.queued, command.submit, command.start, command.end = queued, submit, start, end
        command.event = None
        operation.pending -= 1
        operation.durations.add(end - start)
        operation.queued_ns += queued_ns
        operation.submitted_ns += submitted_ns
        operation.timed_bytes += command.nbytes
        route.finished += interval
        route.timeline += (command,)
        timed += (command,)
        spent += (event,)
    return doubtful
