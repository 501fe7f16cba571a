"""Futhark's files: a profiling report, and the output of `futhark bench --json`."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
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


def _read_bench(document: dict[str, Any]) -> Snapshot:
    programs = object_of(lambda p: member(p, "datasets", object_of(_read_dataset)))(document)
    runs = defaultdict[str, list[float | None]](list)
    events: list[tuple[str, ProfilingEvent]] = []
    peaks: list[tuple[str, int]] = []
    for program, datasets in sorted(programs.items()):
        for name, (runtimes, report) in sorted(datasets.items()):
            path = _path(f"{program}/{name}")
            runs[path] += runtimes
            events += ((path, event) for event in report.events)
            peaks += report.memory.items()
    snapshot = _snapshot(events, futhark.highest(peaks), list(starmap(_account, runs.items())))
    # Only now, so that one failure does not make the total of every ancestor unknown.
    failed = (
        attrs.evolve(a, self_ns=None, total_ns=a.total_ns or None) if a.errors == a.calls > 0 else a
        for a in snapshot.accounts
    )
    process = attrs.evolve(snapshot.processes[0], calls_are_runs=True)
    return attrs.evolve(snapshot, processes=(process,), accounts=tuple(failed))


def _read_dataset(value: object) -> tuple[Sequence[float | None], ProfilingReport]:
    """The runtimes for one input, and its report. A failure is one runtime of None."""
    if isinstance(value, str):
        return [None], ProfilingReport()
    given = {key: item for key, item in untrusted.expect(dict, value).items() if item is not None}
    given = {"bytes": {}, "profiling": {"memory": {}, "events": []}} | given
    report = member(given, "profiling", futhark.read_report)
    peaks = [*member(given, "bytes", futhark.peaks).items(), *report.memory.items()]
    runtimes = member(value, "runtimes", list_of(futhark.microseconds))
    return runtimes, ProfilingReport(report.events, futhark.highest(peaks))


def _account(path: str, runtimes: list[float | None]) -> Account:
    spans = Distribution.of(_ns(runtime) for runtime in runtimes if runtime is not None)
    calls, errors = len(runtimes), runtimes.count(None)
    return attrs.evolve(
        unmeasured(path), calls=calls, errors=errors, self_ns=spans.total_ns, spans=spans
    )


def _snapshot(
    events: Iterable[tuple[str, ProfilingEvent]],
    memory: Mapping[str, int],
    accounts: Sequence[Account] = (),
) -> Snapshot:
    queues: dict[str, int] = {}
    known: dict[tuple[str, str, str], dict[str, Any]] = {}  # Most events repeat an earlier one.
    commands = []
    for account, event in events:
        # The command keeps this, so that it is exported as it came.
        extra = json.dumps({"provenance": event.provenance, "details": event.details})
        key = account, event.name, extra
        if key not in known:
            known[key] = _describe(event, account, queues) | {"extra": extra}
        commands.append(Command(duration_ns=_ns(event.duration), **known[key]))
    peaks = {"device" if s == futhark.DEVICE_SPACE else s: peak for s, peak in memory.items()}
    return assemble(commands, queues, peaks, accounts)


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
