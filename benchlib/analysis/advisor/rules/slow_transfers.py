"""Large transfers run far below the pinned rate, on a device that was measured to gain from it."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advisor import savings, topic, words
from benchlib.analysis.advisor.case import Case
from benchlib.analysis.advisor.rule import Precedence, Suggestion
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.units import share

PRECEDENCE = Precedence.FASTER
LARGE_BYTES = 1 << 20


def suggest(case: Case) -> Iterator[Suggestion]:
    if not (case.device and (peaks := case.device.peaks)):
        return
    rates = {
        UPLOAD: (peaks.pinned_upload_bytes, peaks.pageable_upload_bytes),
        DOWNLOAD: (peaks.pinned_download_bytes, peaks.pageable_download_bytes),
    }
    for op in case.operations:
        if op.name in rates and op.bytes_per_second and op.timed_bytes >= LARGE_BYTES * op.count:
            pinned, pageable = rates[op.name]
            if (factor := pinned / op.bytes_per_second) >= 2 and pinned >= 1.5 * pageable:
                copies = [copy for own in case.uncured(op.name) for copy in own]
                about = topic.of_operation(op, len(copies) or op.count, copies)
                cause = f"{words.copies(about.count, op.name)}{about.at} run at "
                cause += f"{share(1, factor)} of the rate of pinned memory"
                change = "Copy through a mapped ALLOC_HOST_PTR buffer"
                saving = savings.faster(copies, op.device_ns, factor)
                yield Suggestion(about, cause, change, saving, predicted=True)
