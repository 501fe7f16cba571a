"""`flush()`: waiting, for a limited time, until a recording's pending commands have finished."""

from __future__ import annotations

from benchlib.accounts.totals import by_number
from benchlib.intercept import stream, writer
from benchlib.intercept.records import Caller, Record, Records, Site
from benchlib.recording.recording import Recording
from benchlib.runtime import threads
from benchlib.runtime.originals import now_ns, time
from benchlib.runtime.provenance import caller


def drain(recording: Recording, timeout_s: float) -> None:
    began = now_ns()

    def awaited(records: Records) -> bool:
        account = by_number.get(records.site.caller.account)
        ours = account is not None and account.tree is recording.tree
        return bool(records.site.type) and ours and records.sums.first_called <= began

    if stream.source:
        stream.source.flush()
    if not any(map(awaited, stream.collect(pending=True))) or not timeout_s:
        return

    thread, frames = threads.current(), tuple(filter(None, [caller()]))
    who = Caller(stream.current_account(), thread.ident, thread.name, frames)
    site, called, pause_s = Site(who, "wait", "flush", blocking=True), now_ns(), 0.00005
    try:
        writer.begin_wait(who, site, called)
        while now_ns() - began < timeout_s * 1e9:
            time.sleep(pause_s)
            pause_s = min(pause_s * 1.5, 0.002)
            if not any(map(awaited, stream.collect(pending=True))):
                break
    finally:
        writer.write(site, Record(writer.new_id(), called, now_ns()))
        writer.end_wait(who)
