"""What a report calls the processes of a merged snapshot."""

from __future__ import annotations

from collections import Counter
from operator import attrgetter

from benchlib.analysis.compare.repeats import script_of
from benchlib.analysis.compare.spread import is_one_job
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot

_WIDEST = 24


def labels(snapshot: Snapshot) -> dict[str, str]:
    """By id: the first of its rank, name, script, arguments and file that no other shares."""
    everyone, found = snapshot.processes, dict[str, str]()
    common: dict[str, set[tuple[int, str]]] = {}  # By script, the arguments that are all alike.
    for process in everyone:
        own = set(enumerate(process.argv))
        common[script_of(process)] = own & common.get(script_of(process), own)
    for name_of in (
        _rank if is_one_job(snapshot) else attrgetter("name"),
        _rank,
        script_of,
        lambda process: _with_arguments(process, common[script_of(process)]),
        attrgetter("file"),
    ):
        names = {p.id: _cut(name_of(p) or "") for p in everyone if p.id not in found}
        uses = Counter([*names.values(), *found.values()])
        found |= {id: name for id, name in names.items() if name and uses[name] == 1}
    hosts = len({process.host for process in everyone}) > 1
    uses = Counter[str]()
    for process in sorted(everyone, key=lambda process: process.started or ""):
        name = found.get(process.id) or _by_pid(process, hosts)
        uses[name] += 1  # One process can make several recordings, and a pid can come again.
        found[process.id] = name if uses[name] == 1 else f"{name} ({uses[name]})"
    return {process.id: found[process.id] for process in everyone}


def _rank(process: Process) -> str | None:
    return None if process.rank is None else f"rank {process.rank}"


def _with_arguments(process: Process, common: set[tuple[int, str]]) -> str:
    own = (word for at, word in enumerate(process.argv) if at and (at, word) not in common)
    return " ".join([script_of(process), *own])


def _cut(name: str) -> str:
    """Names differ mostly at their ends."""
    return name if len(name) <= _WIDEST else "…" + name[1 - _WIDEST :]


def _by_pid(process: Process, hosts: bool) -> str:
    if process.pid is None:
        return process.id[:8]
    host = process.host.partition(".")[0][-10:]
    pid = f"{host}:{process.pid}" if hosts else f"pid {process.pid}"
    return _cut(f"{process.name or script_of(process)} {pid}".strip())
