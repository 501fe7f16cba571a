"""The sentences under a report: the headline, what is missing, who waited, and the advice.

Names in them are already `visible`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from benchlib.analysis.advisor.case import MATERIAL_SHARE
from benchlib.analysis.advisor.ranking import Assessment, assess
from benchlib.analysis.advisor.words import listed
from benchlib.analysis.compare.labels import labels
from benchlib.model import paths
from benchlib.model.advice import Advice
from benchlib.model.device import Device
from benchlib.model.process import FailedThread, Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source, whole_line
from benchlib.model.sums import grouped
from benchlib.model.timeline import Blame, LineBlame
from benchlib.model.units import count, duration, scaled, share
from benchlib.render.accounts import unexplained_ns
from benchlib.render.code import how_to_sample, is_sampled
from benchlib.render.text import place, visible
from benchlib.render.verdict import verdict_sentences

MAX_NAMED = 3

_NO_ADVICE = f"No advice: no known change would gain {MATERIAL_SHARE:.0%} of this run."
_UNTIMED_WAITS = "They may have been for the commands that were not timed."
_LATE_START = "Commands count from the first reset(), capture() or block."
_UNEXPLAINED_WAITS = (
    "Likely causes are the driver's own work, such as pinning memory, user events, extension "
    "functions, or a busy machine."
)


class Note(NamedTuple):
    kind: Literal["ending", "caveat", "wait", "verdict", "startup", "change"]
    text: str
    about: Advice | Blame | None = None
    sources: Sequence[Source | None] = ()
    """The lines that it names."""


def notes(snapshot: Snapshot, assessment: Assessment | None = None) -> list[Note]:
    """Every sentence of a report but its headline, in order."""
    assessment = assessment or assess(snapshot)
    found = [
        *endings(snapshot),
        *(Note("caveat", visible(text)) for text in (*lacks(snapshot), *assessment.faults)),
        *(Note("wait", blame_sentence(b), b, _lines_of(b)) for b in largest_blames(snapshot)),
    ]
    if assessment.verdict:
        said, host = list(verdict_sentences(snapshot, assessment.verdict)), assessment.host
        if host:
            said.append(f"On the host, look at {visible(listed(each.name for each in host))}.")
        lines = [each.sources[0] for each in host if each.sources]
        found.append(Note("verdict", " ".join(said), sources=lines))
    if assessment.startup:
        found.append(Note("startup", assessment.startup))
    for rank, change in enumerate(assessment.changes, 1):
        found.append(Note("change", f"{rank}. {visible(change.text)}", change, change.sources))
    if assessment.verdict and not (assessment.changes or assessment.faults):
        is_blind = assessment.verdict.bound == "host" and not is_sampled(snapshot)
        how = f"To find the host's costly lines, {how_to_sample(snapshot)}."
        if assessment.run or _has_advised_each(snapshot):
            found.append(Note("change", how if is_blind else _NO_ADVICE))
    return found


def _has_advised_each(snapshot: Snapshot) -> bool:
    several = len(snapshot.processes) > 1
    return several and all(p.advice == () and not p.cut_short for p in snapshot.processes)


def lacks(snapshot: Snapshot) -> list[str]:
    """What the tables are missing."""
    return [*_cut_short(snapshot), *caveats(snapshot), *blind_spots(snapshot)]


def endings(snapshot: Snapshot) -> Iterator[Note]:
    """How the processes and threads ended that did not simply finish."""
    label = labels(snapshot) if len(snapshot.processes) > 1 else {}
    finished = {p.pid for p in snapshot.processes if p.ended == "exit"}
    # Leaving `with Pool()` stops the idle workers in this way.
    stopped = {
        p.id for p in snapshot.processes if p.parent_pid in finished or "PoolWorker" in str(p.name)
    }
    ended = (p for p in snapshot.processes if p.ended != "SIGTERM" or p.id not in stopped)
    for first, *others in grouped(ended, attrgetter("ended", "error_at")).values():
        if not first.ended or first.ended == "exit":
            continue
        who = f"The process {label[first.id]}{_and(others)}" if label else "The program"
        if first.ended == "running":
            text = f"Partial: {who[0].lower() + who[1:]} had not ended at this checkpoint."
        elif first.ended.startswith("SIG"):
            text = f"{who} {'were' if others else 'was'} stopped by {first.ended}."
        else:
            text = _ended_with(who, first)
        yield Note("ending", visible(text), sources=[first.error_at])
    threads = ((thread, p.id) for p in snapshot.processes for thread in p.failed_threads)
    for (thread, id), *more in grouped(threads, lambda t: (t[0].ended, t[0].error_at)).values():
        who = f"The thread {thread.name}{f' of {label[id]}' if label else ''}{_and(more)}"
        yield Note("ending", visible(_ended_with(who, thread)), sources=[thread.error_at])


def _and(others: Sequence[object]) -> str:
    return f" and {count(len(others), 'other')}" if others else ""


def _ended_with(who: str, failed: Process | FailedThread) -> str:
    where = f" at {place(failed.error_at)}" if failed.error_at else ""
    message = f": {failed.error}" if failed.error else "."
    return f"{who} ended with {failed.ended}{where}{message}"


def _cut_short(snapshot: Snapshot) -> Iterator[str]:
    if cut := [process for process in snapshot.processes if process.cut_short]:
        after = f", after {duration(cut[0].elapsed_ns)}" if len(snapshot.processes) == 1 else ""
        who = "The program" if len(snapshot.processes) == 1 else count(len(cut), "process")
        yield f"{who} left without saving, so the figures end at the last checkpoint{after}."


def blind_spots(snapshot: Snapshot) -> Iterator[str]:
    """What benchlib may not have seen, or has slowed down."""
    recorded = [process for process in snapshot.processes if process.sources is not None]
    wrapped = any("wrappers" in (process.sources or ()) for process in recorded)
    plain = [p for p in recorded if p.compiled is False and (p.sources or is_sampled(snapshot))]
    why = (plain[0].why_uncompiled or "it lacked its compiled parts") if plain else None
    unseen = None
    if wrapped:
        unseen = "benchlib saw only calls through pyopencl, and none of native libraries"
        unseen += f": {why}." if why else "."
    elif any("import tables" in (process.sources or ()) for process in recorded):
        unseen = (
            "Libraries that look OpenCL up at run time, as ctypes and OpenCV do, are seen only if "
            "benchlib is imported before OpenCL is first used."
        )
    root = snapshot[paths.ROOT]
    coverage = snapshot.coverage
    unexplained = sum(unexplained_ns(account, root) for account in snapshot.accounts)
    if recorded and not coverage.total:
        late = "" if snapshot.under_run else _LATE_START
        if not any(process.cut_short for process in recorded):
            yield f"No OpenCL command was seen. {unseen or late}".strip()
    else:
        if unexplained and not coverage.no_profiling:
            cause = _UNTIMED_WAITS if coverage.missing else _UNEXPLAINED_WAITS
            yield f"Waits of {duration(unexplained)} are unexplained. {cause}"
        if unseen and (wrapped or (unexplained and not coverage.missing)):
            yield unseen
    if why and not wrapped:
        yield f"benchlib used slower or coarser stand-ins in Python: {why}."
    if any("unseen loader" in (process.sources or ()) for process in recorded):
        yield (
            "One OpenCL loader in this process takes no layers, or started before benchlib. "
            "Commands sent through it by ctypes or OpenCV are missing."
        )


def headline(snapshot: Snapshot) -> list[str]:
    """Elapsed time, each device's busy share, and coverage."""
    elapsed, billed, coverage = snapshot.elapsed_ns, snapshot.billed_ns, snapshot.coverage
    parts = []
    if len(snapshot.processes) > 1:
        parts.append(count(len(snapshot.processes), "process"))
    if elapsed is not None:
        parts.append(f"elapsed {duration(elapsed)}")
    if billed is not None and duration(billed) != duration(elapsed):
        parts.append(f"billed {duration(billed)}")
    if len(snapshot) == 1 and (cpu_ns := snapshot[paths.ROOT].cpu_ns) is not None:
        parts.append(f"CPU {duration(cpu_ns)}")  # No table of accounts has it.
    parts += _busy(snapshot)
    if commands := coverage.commands:
        timed = f"{coverage.timed:,}" if coverage.missing else "all"
        parts.append(f"{count(commands, 'command')}, {timed} timed")
    if snapshot.peak_bytes is not None:
        parts.append(f"peak device memory {scaled(snapshot.peak_bytes, 'B')}")
    return parts


def _busy(snapshot: Snapshot) -> Iterator[str]:
    """One part for each device, or in a merge one range for each model of device."""
    elapsed = {process.id: process.elapsed_ns for process in snapshot.processes}
    groups: dict[object, list[Device]] = {}
    for index, device in enumerate(snapshot.devices):
        if device.busy_ns is not None:
            groups.setdefault(device.name if len(elapsed) > 1 else index, []).append(device)

    complete = not snapshot.coverage.missing

    def figure(device: Device) -> str:
        busy = duration(device.busy_ns)
        if whole := elapsed.get(device.process):  # Commands can outlast a program.
            busy = share(device.busy_ns, max(whole, device.span_ns or 0))
        return busy if device.exact and complete else "≥" + busy.replace("<1", "0")

    for devices in groups.values():
        devices.sort(key=lambda d: (d.busy_ns or 0) / (elapsed.get(d.process) or 1))
        least, most = figure(devices[0]), figure(devices[-1])
        yield f"{visible(devices[0].name)} busy {least}" + (f" to {most}" if most != least else "")


def caveats(snapshot: Snapshot) -> Iterator[str]:
    """Whatever the figures lack, each with its reason and its remedy."""
    coverage = snapshot.coverage
    plain = sorted({q.name for d in snapshot.devices for q in d.queues if not q.profiling})
    queues = ", ".join(map(visible, plain[:MAX_NAMED])) + (", …" if plain[MAX_NAMED:] else "")
    or_timeout = "" if snapshot.under_run else ", or raise timeout="
    for number, reason in (
        (
            coverage.no_profiling,
            f"not timed: profiling is off on {queues}. Make queues after `import benchlib` and "
            "outside capture(False), or give them "
            "properties=cl.command_queue_properties.PROFILING_ENABLE.",
        ),
        (
            coverage.invalid_stamps,
            "not timed: the driver gave invalid stamps, or in an unknown unit.",
        ),
        (coverage.interrupted, "not timed: an exception such as Ctrl-C interrupted benchlib."),
        (coverage.internal_error, "not timed: benchlib met an error, which it named in a warning."),
        (
            coverage.over_limit,
            "not timed: too many were unfinished on one queue. Call queue.finish() now and then.",
        ),
        (coverage.failed, "failed on the device. Check the events in their wait_for lists."),
        (coverage.pending, f"still pending. Call queue.finish() first{or_timeout}."),
    ):
        if number:
            yield f"{count(number, 'command')} {reason}"
    yield from (_left_out(noun, number) for noun, number in sorted(snapshot.left_out.items()))
    yield from dict.fromkeys(note for d in snapshot.devices for note in _device_caveats(d))


def _left_out(noun: str, number: int) -> str:
    if noun == "stretches":
        return f"benchlib was turned off {count(number, 'time')}, and saw no command meanwhile."
    if noun == "children":
        return (
            f"No figures from {count(number, 'child process')}: ended before a checkpoint, "
            "started with -I, -E or -S, or in a Python that cannot import benchlib or has no GIL."
        )
    late = count(number, noun.removesuffix("s"))
    remedy = "Make a few, and keep them" if noun == "queues" else "Keep loop counters out of names"
    return f"{late} came after the limit on {noun}, and went to {paths.OTHER}. {remedy}."


def _device_caveats(device: Device) -> Iterator[str]:
    name = visible(device.name)
    if not device.exact:
        yield f"Busy time and overlaps of {name} are lower bounds: a command was reported late."
    if device.clock and device.clock.rate:
        yield (
            f"The clock of {name} runs at {device.clock.rate:.3g} times the host's rate, "
            "so its device times are off by that factor."
        )


def timeline_caveat(snapshot: Snapshot) -> str | None:
    """How much of the run a view of single commands covers, if not all of it."""
    kept, dropped = len(snapshot.timeline.commands), snapshot.timeline.dropped_commands
    if not dropped:
        return None
    if len(snapshot.processes) > 1:
        return "The totals of a merged run have no single commands."
    return f"The timeline covers the latest {kept:,} of {count(kept + dropped, 'timed command')}."


def largest_blames(snapshot: Snapshot) -> list[Blame]:
    """The few waits worth a sentence: those whose cause is not where the waiting is."""
    transfers = {
        (account.path, op.name)
        for account in snapshot.accounts
        for op in account.operations
        if op.kind != "kernel"
    }

    def is_news(blame: Blame) -> bool:
        if blame.warmup or blame.account != blame.enqueued_in:
            return True
        if isinstance(blame, LineBlame) and blame.source:
            return whole_line(blame.source) != whole_line(blame.enqueued_at)
        return bool(blame.account) and (blame.account, blame.name) not in transfers

    floor_ns = MATERIAL_SHARE * (snapshot.billed_ns or 0)
    blames = snapshot.line_blames or snapshot.blames
    return [blame for blame in blames if blame.wait_ns >= floor_ns and is_news(blame)][:MAX_NAMED]


def _lines_of(blame: Blame) -> tuple[Source | None, Source | None]:
    """The line that waited, and the line that enqueued."""
    return (blame.source, blame.enqueued_at) if isinstance(blame, LineBlame) else (None, None)


def blame_sentence(blame: Blame) -> str:
    cause = f"the driver to compile {blame.name}" if blame.warmup else blame.name
    enqueuer, waited = blame.enqueued_in, duration(blame.wait_ns)
    if isinstance(blame, LineBlame) and blame.waits > 1:
        waited += f" in {count(blame.waits, 'wait')}"
    who, where = map(_where, (blame.account, enqueuer), _lines_of(blame))
    origin = f"in {where}" if enqueuer else f"at {where}" if where else "in no account"
    origin = "" if where == who else f", enqueued {origin}"
    return visible(f"{who or 'The program'} waited {waited} for {cause}{origin}")


def _where(account: str, line: Source | None) -> str:
    if line is None:
        return account
    return f"{account} ({place(line)})" if account else place(line)
