"""Large transfers run far below the pinned rate, on a device that was measured to gain from it."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis import limits
from benchlib.analysis.advisor import words
from benchlib.analysis.advisor.case import Case, command_costs, lines_of
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.account import Operation
from benchlib.model.advice import Evidence, Finding
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.units import share

PRECEDENCE = Precedence.FASTER
LARGE_BYTES = 1 << 20


def suggest(case: Case) -> Iterator[Suggestion]:
    if (peaks := limits.peaks_of(case.snapshot)) is None:
        return
    rates = {
        UPLOAD: (peaks.pinned_upload_bytes, peaks.pageable_upload_bytes),
        DOWNLOAD: (peaks.pinned_download_bytes, peaks.pageable_download_bytes),
    }
    for op in case.operations:
        if op.name in rates and op.bytes_per_second and op.timed_bytes >= LARGE_BYTES * op.count:
            pinned, pageable = rates[op.name]
            if (factor := pinned / op.bytes_per_second) >= 2 and pinned >= 1.5 * pageable:
                yield _suggestion(case, op, factor)


def _suggestion(case: Case, op: Operation, factor: float) -> Suggestion:
    copies = case.uncured(case.by_name.get(op.name, ()))
    lines = lines_of(copies or [op])
    cost_ns = round(op.device_ns * (1 - 1 / factor))
    return Suggestion(
        Finding("slow transfers", op.name, cost_ns, op.count, op.source, factor),
        f"{words.copies(len(copies) or op.count, {op.name})}{words.at(*lines)}"
        f"{words.inside(copies)} run at {share(1, factor)} of the rate of pinned memory",
        "Copy through a mapped ALLOC_HOST_PTR buffer",
        lambda replay: replay.run_faster(copies, factor),
        "predicted",
        command_costs(copies),
        Evidence("command", op.name),
        lines,
    )
