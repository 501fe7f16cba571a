"""Futhark's files: a profiling report, and the output of `futhark bench --json`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import attrs

from benchlib.model import paths
from benchlib.model.account import Account
from benchlib.model.distribution import Distribution
from benchlib.model.errors import FormatError
from benchlib.model.kinds import Kind
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import Command
from benchlib.peers import futhark, untrusted
from benchlib.peers.futhark import ProfilingEvent, ProfilingReport
from benchlib.peers.imported import assemble, identify, unmeasured
from benchlib.peers.untrusted import Fault, list_of, member, object_of

MAX_DEPTH = 1000
"""Of an account's path, since each of its ancestors becomes an account too."""

_PLACE = re.compile(r"(.+?):(\d{1,9}):(\d{1,9})-(\d{1,9})(:\d+)?", re.ASCII)


def dumps(snapshot: Snapshot) -> str:
    return futhark.profiling_report(snapshot).to_json()


def read(document: dict[str, Any]) -> Snapshot | None:
    """The run in a report or in a benchmark's results, or None if the document is neither."""
    if "events" in document or "memory" in document:
        report = futhark.read_report(document)
        return _snapshot(((paths.ROOT, event) for event in report.events), report.memory)
    if any(isinstance(program, dict) and "datasets" in program for program in document.values()):
        return _read_bench(document)
    return None


@attrs.frozen
class _Dataset:
    """The results of `futhark bench` for one input. One that failed has no runtimes."""

    runtimes_ns: tuple[int, ...] | None = None
    peaks: Mapping[str, int] = attrs.Factory(dict)
    report: ProfilingReport = ProfilingReport()


def _read_bench(document: dict[str, Any]) -> Snapshot:
    programs = object_of(lambda p: member(p, "datasets", object_of(_read_dataset)))(document)
    datasets = defaultdict[str, list[_Dataset]](list)
    memory: dict[str, int] = {}
    for program, named in programs.items():
        for name, dataset in named.items():
            datasets[_path(f"{program}/{name}")].append(dataset)
            for space, peak in (*dataset.peaks.items(), *dataset.report.memory.items()):
                memory[space] = max(peak, memory.get(space, 0))

    order = sorted(datasets)
    accounts = [_account(path, datasets[path]) for path in order]
    events = ((path, e) for path in order for d in datasets[path] for e in d.report.events)
    snapshot = _snapshot(events, memory, accounts)
    # Only now, so that one failure does not make the total of every ancestor unknown.
    failed = (
        attrs.evolve(a, self_ns=None, total_ns=a.total_ns or None) if a.errors == a.calls > 0 else a
        for a in snapshot.accounts
    )
    process = attrs.evolve(snapshot.processes[0], calls_are_runs=True)
    return attrs.evolve(snapshot, processes=(process,), accounts=tuple(failed))


def _read_dataset(value: object) -> _Dataset:
    if isinstance(value, str):
        return _Dataset()
    runtimes = member(value, "runtimes", list_of(futhark.microseconds))
    given = {key for key, item in untrusted.expect(dict, value).items() if item is not None}
    return _Dataset(
        tuple(map(_ns, runtimes)),
        member(value, "bytes", futhark.peaks) if "bytes" in given else {},
        member(value, "profiling", futhark.read_report)
        if "profiling" in given
        else ProfilingReport(),
    )


def _account(path: str, datasets: list[_Dataset]) -> Account:
    runs = Distribution.of(ns for dataset in datasets for ns in dataset.runtimes_ns or ())
    errors = sum(dataset.runtimes_ns is None for dataset in datasets)
    return attrs.evolve(
        unmeasured(path),
        calls=runs.count + errors,
        errors=errors,
        self_ns=runs.total_ns,
        spans=runs,
    )


def _snapshot(
    events: Iterable[tuple[str, ProfilingEvent]],
    memory: Mapping[str, int],
    accounts: Iterable[Account] = (),
) -> Snapshot:
    queues: dict[str, int] = {}
    known: dict[tuple[str, str, str], dict[str, Any]] = {}  # Most events repeat an earlier one.
    commands = []
    for account, event in events:
        key = account, event.name, futhark.extra_of(event)
        if key not in known:
            known[key] = _describe(event, account, queues) | {"extra": key[2]}
        commands.append(Command(duration_ns=_ns(event.duration), **known[key]))
    peaks = {"device" if s == futhark.DEVICE_SPACE else s: peak for s, peak in memory.items()}
    return assemble(commands, queues, peaks, list(accounts))


def _describe(event: ProfilingEvent, account: str, queues: dict[str, int]) -> dict[str, Any]:
    """A command's fields. Details may be any JSON, so they count only where they fit ours."""

    def detail(key: str, read: untrusted.Reader[Any], default: Any = None) -> Any:
        try:
            return member(event.details, key, read)
        except Fault:
            return default

    size = untrusted.integer(0, 1 << 64)
    kind, command_type = identify(event.name)
    stated = detail("kind", untrusted.string)
    return {
        "name": event.name,
        "kind": stated if stated in get_args(Kind) and stated != "sync" else kind,
        "account": account or _path(detail("account", untrusted.string, paths.ROOT)),
        "type": detail("type", untrusted.string, command_type),
        "queue": queues.setdefault(detail("queue", untrusted.string, "queue"), len(queues)),
        "source": _source(event.provenance),
        "nbytes": detail("bytes", size),
        "global_size": detail("global_size", list_of(size)),
        "local_size": detail("local_size", list_of(size)),
    }


def _source(provenance: str) -> Source | None:
    """The first place of a provenance. Of a range over several lines, only the start is kept."""
    place = _PLACE.fullmatch(provenance.partition("->")[0].strip())
    if place is None:
        return None
    file, line, column, end, other_line = place.groups()
    return Source(file, int(line), int(column), int(column if other_line else end))


def _path(spelling: str) -> str:
    if spelling.count("/") >= MAX_DEPTH:
        raise FormatError(f"an account nests deeper than the limit of {MAX_DEPTH:,} names")
    return paths.resolve(spelling)


def _ns(microseconds: float) -> int:
    return round(microseconds * 1000)
