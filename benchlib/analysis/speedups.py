"""A run's time if things that its report names were faster: kernels, lines, building and so on."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import attrs

from benchlib.analysis.advice.case import Case
from benchlib.analysis.advice.trial import Trial
from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.graph import Subject
from benchlib.analysis.critical_path.replay import faster_lengths, operation_names, unknown
from benchlib.model import paths
from benchlib.model.calls import Line, cost_ns
from benchlib.model.errors import BenchlibError, BenchlibWarning
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.names import Names
from benchlib.model.snapshot import Snapshot

_ALIASES = {
    "upload": ("operation", UPLOAD),
    "download": ("operation", DOWNLOAD),
    "building": ("phase", "building"),
    "compiling": ("phase", "building"),
    "imports": ("phase", "imports"),
    "garbage collector": ("phase", "gc"),
    "gc": ("phase", "gc"),
}


class Target(NamedTuple):
    kind: str
    """"operation", "account", "line", "function" or "phase"."""
    name: str


def identify(snapshot: Snapshot, word: str) -> Target:
    """The program's own names go before ours, such as "upload". A prefix tells the kind."""
    files, functions = Names(snapshot), {name for call in snapshot.calls for name in call.path}
    known = {
        "operation": operation_names(snapshot),
        "account": {paths.label(path) for path in snapshot},
        "function": functions | {name for call in snapshot.calls for name in files.path(call)},
        "line": {name for line in snapshot.lines for name in _spellings(line, files)},
    }
    kind, colon, name = word.replace("->", "→").partition(":")
    kinds, name = ([kind], name) if colon and kind in known else (list(known), kind + colon + name)
    found = [kind for kind in kinds if name in known[kind]]
    if found[:1] == ["operation"] or found[:1] == ["account"]:  # `@billed` names them alike.
        found = [kind for kind in found if kind != "function"]
    if found[1:]:
        choices = " or ".join(f"{kind}:{name}" for kind in found)
        raise BenchlibError(f"{name} is ambiguous: write {choices}")
    if found:
        return Target(found[0], "" if name == paths.ROOT_LABEL else name)
    if alias := _ALIASES.get(name.strip("()")):
        return Target(*alias)
    names = {name for kind in kinds for name in known[kind] if not os.path.isabs(name)}
    raise unknown("kernel, transfer, account, function or line", name, {*names, *_ALIASES})


def _spellings(line: Line, files: Names) -> set[str]:
    spelt = line.file, files.file(line.file), os.path.relpath(line.file or ".")
    return {f"{file}:{line.line}" for file in spelt} if line.line else set()


def predict(snapshot: Snapshot, factors: Mapping[Target, float]) -> int:
    """The elapsed ns. A line or a function speeds up its host work, its builds and its commands."""
    operations, accounts, phases = (
        {target.name: factor for target, factor in factors.items() if target.kind == kind}
        for kind in ("operation", "account", "phase")
    )
    lengths, run = faster_lengths(snapshot, operations, accounts), graph.build(snapshot)
    left = dict.fromkeys(((line.file, line.line) for line in snapshot.lines), 1.0)
    for target, factor in factors.items():
        for line, share in _lines(snapshot, target):
            left[line.file, line.line] *= 1 - share * (1 - 1 / factor)

    def scale(subject: Subject) -> float:
        where = subject.source and (subject.source.file, subject.source.line)
        own = left.get(where, 1) if where and subject.role in ("running", "compiling") else 1
        return own / phases.get("building", 1) if subject.role == "compiling" else own

    changes = zip(lengths, run.lengths(lambda _: 1), run.lengths(scale), strict=True)
    lengths = [length * new / old if old > 0 else length for length, old, new in changes]

    case, gain_ns = Case(snapshot), 0
    for lines in filter(None, _host_savings(snapshot, left, phases)):
        trial = Trial(case, run, lengths[:])
        trial.remove_lines(lines, case.covered(sum(line.work_ns for line in lines)))
        gain_ns += trial.gain_ns()
        if operations or accounts:
            _warn("a line's host work counts only as far as it held up the run as it was recorded")
    return run.replay(lengths) - gain_ns


def _lines(snapshot: Snapshot, target: Target) -> list[tuple[Line, float]]:
    """Each with the share of it that is meant: others too may call what a function calls."""
    names = Names(snapshot)
    if target.kind == "line":
        found = [(line, 1.0) for line in snapshot.lines if target.name in _spellings(line, names)]
    elif target.kind == "function":
        whole, under = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for call in filter(lambda call: call.path, snapshot.calls):
            key, ns = (call.file, call.path[-1]), cost_ns(call)
            whole[key] += ns
            under[key] += ns if target.name in (*call.path, *names.path(call)) else 0
        keys = ((line, (line.file, line.function)) for line in snapshot.lines)
        found = [(line, under[key] / whole[key]) for line, key in keys if under[key]]
    else:
        return []
    if any(line.host_ns is None for line, _ in found):
        _warn("host time was not sampled, so only commands and builds are changed")
    elif sum(n.wait_ns / 2 - (n.host_ns or 0) - n.device_ns for n, _ in found) > 0:
        _warn(f"{target.name} mostly waits for a device, so name what it waits for")
    return found


def _host_savings(
    snapshot: Snapshot, left: Mapping[tuple[str, int], float], phases: Mapping[str, float]
) -> tuple[list[Line], list[Line]]:
    """The sampled time that goes: of which the moments are known, and of which they are not."""
    work, anywhere = [], []
    for line in snapshot.lines:
        own = left[line.file, line.line]
        bare = Line(line.file, line.line, line.function)
        if ns := round(line.work_ns * (1 - own)):
            work.append(attrs.evolve(bare, host_ns=ns, moments=line.moments))
        parts = {"asleep": line.asleep_ns, "imports": line.import_ns, "gc": line.gc_ns}
        if ns := round(sum(ns * (1 - own / phases.get(name, 1)) for name, ns in parts.items())):
            anywhere.append(attrs.evolve(bare, host_ns=ns))
    return work, anywhere


def _warn(message: str) -> None:
    warnings.warn(message, BenchlibWarning, stacklevel=2)
