"""The verdict and the changes worth making, in words."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.analysis.advice import MAX_UNEXPLAINED, Advice, Suggestion
from benchlib.analysis.compare import spread
from benchlib.analysis.critical_path.bounds import Verdict
from benchlib.model import paths
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.snapshot import Snapshot
from benchlib.render.imbalance import process_labels
from benchlib.render.text import place, visible
from benchlib.render.units import count, duration, share

_NAMES = {"host": "work on the host", "launches": "launches and latency"}
_MENTIONED_SHARE = 0.1

# For each kind: what costs, and the remedy.
_WORDS = {
    "kernel": ("{launches} of {subject}{at}", ""),
    "launches": ("Enqueueing {launches} of {subject}{at}", "Do more work in each launch."),
    "transfers": (
        "{commands}{at}",
        "Leave the data on the device, or copy it beside kernels.",
    ),
    "host": ("Host work in {account}{at}", ""),
    "line": ("Host work{at}", ""),
    "rebuilds": (
        "The source of {program} was built again {times}{at}",
        "Build it once and keep the kernel.",
    ),
    "compiling": (
        "Compiling, the most{at}",
        "Keep the compilers' caches between runs, or use fewer kernels and work sizes.",
    ),
    "tiny transfers": (
        "{account} made {tiny}{at}",
        "Gather them into fewer, larger ones, or leave the data on the device.",
    ),
    "blocking launches": (
        "The program waits after every launch, {times}{at}",
        "Wait once, when the result is needed.",
    ),
    "slow transfers": (
        "Copies {subject}{at} run at {share} of the rate of pinned memory",
        "Copy through a mapped ALLOC_HOST_PTR buffer.",
    ),
    "small grid": (
        "{subject}{at} has work groups for {share} of the device's compute units",
        "Launch more work items, or smaller groups.",
    ),
    "host copies": (
        "{account} made a buffer with COPY_HOST_PTR {times}{at}",
        "Make it once, and keep the data on the device.",
    ),
    "idle device": (
        "The device stood idle while {worker} worked on the host{at}",
        "Enqueue the next commands before that work, or move it to the device.",
    ),
    "drift": (
        "{account}{at} costs {factor:.1f} times as much for each call as it did early in the run",
        "Look for something that grows.",
    ),
    "overhead": (
        "Some of {account}{at} is benchlib's own cost",
        "Use fewer and longer blocks, commands and waits there.",
    ),
}


def verdict_sentences(snapshot: Snapshot, verdict: Verdict) -> Iterator[str]:
    if verdict.unexplained > MAX_UNEXPLAINED:
        yield f"No verdict: {share(verdict.unexplained, 1)} of the run is unexplained waiting."
        return
    ranked = sorted(verdict.shares.items(), key=lambda item: -item[1])
    first, *rest = (
        f"{_NAMES.get(name, name)} ({share(part, 1)})"
        for at, (name, part) in enumerate(ranked)
        if not at or part >= _MENTIONED_SHARE
    )
    bound = f"bound by {first}" + (f", then {' and '.join(rest)}" if rest else "")
    bound += ", as estimated from totals." if verdict.estimated else "."
    if len(snapshot.processes) > 1:
        slowest = process_labels(snapshot)(spread.slowest_process(snapshot))
        yield f"The slowest process, {slowest}, is {bound}"
        if (gain_ns := spread.balance_gain_ns(snapshot)) >= (snapshot.elapsed_ns or 0) / 20:
            yield f"Perfect balance among the processes could gain at most {duration(gain_ns)}."
    elif verdict.covered_ns < 0.99 * (snapshot.elapsed_ns or 0):
        yield f"The last {duration(verdict.covered_ns)}, which the timeline kept, are {bound}"
    else:
        yield bound[0].upper() + bound[1:]


def change_sentence(change: Suggestion, advice: Advice) -> str:
    finding = change.finding
    what, remedy = _WORDS[finding.kind]
    what = what.format(
        subject=finding.subject,
        program=finding.subject or "a program",
        account=paths.label(finding.subject),
        worker=finding.subject or "the program",
        at=f" at {place(finding.source)}" if finding.source else "",
        launches=count(finding.count, "launch"),
        commands=_commands(finding.subject, finding.count),
        tiny=count(finding.count, "tiny transfer"),
        times=count(finding.count, "time"),
        factor=finding.factor,
        share=share(1, finding.factor),
    )
    return visible(f"{what}: {_gain(change, advice)}. {remedy}".strip())


def _commands(name: str, number: int) -> str:
    noun = {UPLOAD: "upload", DOWNLOAD: "download"}.get(name)
    return count(number, noun) if noun else f"{count(number, 'command')} of {name}"


def _gain(change: Suggestion, advice: Advice) -> str:
    if advice.run is None or change.finding.kind == "overhead":
        whose = ", summed over the processes" if advice.summed else ""
        return f"about {duration(change.gain_ns)} to gain{whose}"
    start, end = advice.run.moments[0], advice.run.moments[-1]
    whole = "that part" if start else "the run"
    best, now = duration(end - start - change.gain_ns), duration(end - start)
    if change.half_gain_ns is None:
        return f"without that cost, {whole} would take at best {best} instead of {now}"
    twice = duration(end - start - change.half_gain_ns)
    return f"at twice the speed, {whole} would take {twice} instead of {now}, and at best {best}"
