"""From totals alone: host work that no amount of device time could have covered."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advice import words
from benchlib.analysis.advice.case import Case
from benchlib.analysis.advice.rule import Finding, Precedence, Suggestion
from benchlib.model import paths
from benchlib.model.advice import Evidence

PRECEDENCE = Precedence.FASTER
LEAST_SHARE = 0.25
LEAST_NS = 50_000_000


def suggest(case: Case) -> Iterator[Suggestion]:
    for finding in _findings(case):
        # A replay knows better, and names the work.
        change = "Enqueue the next commands before that work, or move it to the device"
        yield Suggestion(
            finding,
            f"The device stands idle while {finding.subject or 'the program'} works on the host"
            f"{words.at(finding.source)}",
            None if case.graph else change,
            cures={("host", finding.subject)},
            evidence=Evidence("block", account=finding.subject),
        )


def _findings(case: Case) -> Iterator[Finding]:
    snapshot = case.snapshot
    elapsed, coverage = snapshot.elapsed_ns, snapshot.coverage
    if not elapsed or len(snapshot.processes) > 1 or coverage.missing or not coverage.timed:
        return
    if (snapshot.billed_ns or 0) < elapsed or "stretches" in snapshot.left_out:
        return  # While benchlib was paused or off, the device may have been busy.
    busy = sum(device.busy_ns or 0 for device in snapshot.devices)
    # A thread in no block adds no time to the root, yet its waits are blamed in the root's name.
    root_blames = sum(b.wait_ns for b in snapshot.blames if b.account == paths.ROOT)
    unbilled_waits = root_blames > (snapshot[paths.ROOT].wait_ns or 0)
    concurrent = (snapshot.billed_ns or 0) > elapsed or unbilled_waits
    waited_for = 0 if concurrent else sum(b.wait_ns for b in snapshot.blames if not b.warmup)
    covered = max(busy - waited_for, 0)
    # Imports and set-up are no news: of the root, count only what must lie between two commands.
    outside = max(elapsed - max((device.span_ns or 0 for device in snapshot.devices), default=0), 0)
    host_ns = {
        a.path: a.host_ns - (0 if a.path else outside) for a in snapshot.accounts if a.host_ns
    }
    floor = max(LEAST_NS, LEAST_SHARE * elapsed)
    alone = [snapshot[path] for path, ns in host_ns.items() if floor + covered <= ns <= elapsed]
    for account in alone:
        idle_ns = host_ns[account.path] - covered
        yield Finding("idle device", account.path, idle_ns, account.calls, account.source)
    together = sum(max(ns, 0) for ns in host_ns.values()) - covered
    if not alone and not concurrent and together >= floor:
        dearest = snapshot[max(host_ns, key=host_ns.__getitem__)]
        yield Finding("idle device", paths.ROOT, together, 0, dearest.source)
