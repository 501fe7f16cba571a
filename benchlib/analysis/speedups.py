"""What-if: a run's time if its kernels, accounts, lines or building were faster."""

from __future__ import annotations

import difflib
import os
import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from math import prod
from typing import Any

from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.nodes import Subject
from benchlib.analysis.critical_path.replay import Replay
from benchlib.analysis.operations import operations as all_operations
from benchlib.model import paths
from benchlib.model.calls import Line, cost_ns
from benchlib.model.errors import BenchlibError, BenchlibWarning
from benchlib.model.kinds import DOWNLOAD, UPLOAD
from benchlib.model.names import Names
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import duration

_ALIASES = {
    "upload": ("operation", UPLOAD),
    "download": ("operation", DOWNLOAD),
    "building": ("phase", "building"),
    "compiling": ("phase", "building"),
    "imports": ("phase", "imports"),
    "garbage collector": ("phase", "gc"),
    "gc": ("phase", "gc"),
}
Target = tuple[str, str]
"""What can be made faster: "operation", "account", "line", "function" or "phase", and its name."""


def what_if(
    snapshot: Snapshot,
    operations: Mapping[str, float] | None = None,
    accounts: Mapping[Any, float] | None = None,
) -> int:
    """The elapsed ns if these were so many times as fast. `math.inf` makes one free.

    `operations` speeds up the device time of commands by name, and `accounts` the host work of
    subtrees. Where the timeline was cut, only the part that was kept changes, with a warning.
    """
    factors = {("operation", name): factor for name, factor in (operations or {}).items()}
    for account, factor in (accounts or {}).items():
        factors["account", paths.resolve(paths.spell(account))] = factor
    known = {"operation": {op.name for op in all_operations(snapshot)}, "account": set(snapshot)}
    for (kind, name), factor in factors.items():
        if name not in known[kind]:
            raise unknown(kind.replace("operation", "kernel or transfer"), name, known[kind])
        if not (hasattr(factor, "__float__") and factor > 0):
            raise BenchlibError(f"a speed-up is a number above 0, not {factor!r} (for {name})")
    return predict(snapshot, factors)


def unknown(noun: str, name: str, known: Collection[str]) -> BenchlibError:
    names = sorted(filter(None, known))
    near = [each for each in names if each.endswith(f"/{name}")]
    near = near or difflib.get_close_matches(str(name), names, 5) or names[:5]
    hint = f" Did you mean {', '.join(near)}?" if near else ""
    return BenchlibError(f"this run has no {noun} called {name!r}.{hint}")


def identify(snapshot: Snapshot, word: str) -> Target:
    """What a word of the command line names, such as "blur", "account:io" or "upload"."""
    files, functions = Names(snapshot), {name for call in snapshot.calls for name in call.path}
    known = {
        "operation": {op.name for op in all_operations(snapshot)},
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
        return found[0], "" if name == paths.ROOT_LABEL else name
    if alias := _ALIASES.get(name.strip("()")):
        return alias
    names = {name for kind in kinds for name in known[kind] if not os.path.isabs(name)}
    raise unknown("kernel, transfer, account, function or line", name, {*names, *_ALIASES})


def _spellings(line: Line, files: Names) -> set[str]:
    spelt = [line.file, files.file(line.file)]
    with suppress(ValueError):  # It is on another drive.
        spelt.append(os.path.relpath(line.file))
    spelt += [file.replace(os.sep, "/") for file in spelt]
    return {f"{file}:{line.line}" for file in spelt} if line.line else set()


def predict(snapshot: Snapshot, factors: Mapping[Target, float]) -> int:
    """The elapsed ns. A line or a function speeds up its host work, its builds and its commands."""
    operations, accounts, phases = (
        {name: factor for (its_kind, name), factor in factors.items() if its_kind == kind}
        for kind in ("operation", "account", "phase")
    )
    if not graph.has_graph(snapshot):
        raise BenchlibError("what-if needs the timeline of one process, which this run lacks")
    run = graph.build(snapshot)
    if run.moments[0] or (accounts and snapshot.timeline.dropped_blocks):
        _warn("the timeline was cut, so only the part of the run that it kept is changed")
    if snapshot.coverage.no_profiling:
        _warn("profiling was off on a queue, so its commands are taken to hold nothing up")
    if run.fixed_until_ns:
        _warn(
            f"no gain is predicted for the first {duration(run.fixed_until_ns)}, since a thread "
            "may have slept until then for a cause that is not known"
        )
    left = dict.fromkeys(map(_key, snapshot.lines), 1.0)
    for target, factor in factors.items():
        for line, share in _lines(snapshot, *target):
            left[_key(line)] *= 1 - share * (1 - 1 / factor)

    def time_left(subject: Subject) -> float:
        own = left.get((subject.source.file, subject.source.line), 1) if subject.source else 1
        if subject.role == "running":
            return own / operations.get(subject.name, 1)
        return own / phases.get("building", 1) if subject.role == "compiling" else 1

    def saved(path: str) -> float:
        return 1 - 1 / prod(accounts.get(each, 1) for each in (*paths.lineage(path), paths.ROOT))

    def faster(replay: Replay) -> None:
        replay.scale(time_left)
        if accounts:
            replay.shorten_accounts({path: saved(path) for path in snapshot})

    replay, gain_ns = Replay(snapshot, faster), 0
    work, anywhere_ns = _host_savings(snapshot, left, phases)
    if work:
        gain_ns = replay.edited(lambda other: other.remove_lines(work)).gain_ns()
    if anywhere_ns:  # Together, the two gain no more than all host work would.
        both_ns = gain_ns + run.covered(anywhere_ns)
        gain_ns = replay.edited(lambda other: other.remove_anywhere(both_ns)).gain_ns()
    if (work or anywhere_ns) and (operations or accounts or gain_ns < 0):
        _warn("a line's host work counts only as far as it held up the run as it was recorded")
    return replay.baseline_ns - gain_ns


def _key(line: Line) -> tuple[str, int | str]:
    return line.file, line.line or line.function


def _lines(snapshot: Snapshot, kind: str, name: str) -> list[tuple[Line, float]]:
    """A target's lines, each with the share of its time that belongs to the target."""
    names = Names(snapshot)
    if kind == "line":
        found = [(line, 1.0) for line in snapshot.lines if name in _spellings(line, names)]
    elif kind == "function":
        whole, under = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for call in filter(lambda call: call.path, snapshot.calls):
            key, ns = (call.file, call.path[-1]), cost_ns(call)
            whole[key] += ns
            under[key] += ns if name in (*call.path, *names.path(call)) else 0
        keys = ((line, (line.file, line.function)) for line in snapshot.lines)
        found = [(line, under[key] / whole[key]) for line, key in keys if under[key]]
    else:
        return []
    if any(line.host_ns is None for line, _ in found):
        _warn("host time was not sampled, so only commands and builds are changed")
    elif sum(n.wait_ns / 2 - (n.host_ns or 0) - n.device_ns for n, _ in found) > 0:
        _warn(f"{name} mostly waits for a device, so name what it waits for")
    elif kind == "line" and any(_is_unplaced(snapshot, line) for line, _ in found):
        _warn(f"host time was sampled coarsely, so some of {name} may count for its function")
    return found


def _is_unplaced(snapshot: Snapshot, line: Line) -> bool:
    """Whether its function has host time on no line."""
    return any(_key(each) == (line.file, line.function) for each in snapshot.lines)


def _host_savings(
    snapshot: Snapshot, left: Mapping[tuple[str, int | str], float], phases: Mapping[str, float]
) -> tuple[list[Line], int]:
    """The host time that goes: lines with their sampled work, and time that has no moments."""
    work, anywhere_ns = [], 0.0
    for line in snapshot.lines:
        own = left[_key(line)]
        if ns := round(line.work_ns * (1 - own)):
            work.append(Line(line.file, line.line, line.function, moments=line.moments, host_ns=ns))
        parts = {"asleep": line.asleep_ns, "imports": line.import_ns, "gc": line.gc_ns}
        anywhere_ns += sum(ns * (1 - own / phases.get(name, 1)) for name, ns in parts.items())
    return work, round(anywhere_ns)


def _warn(message: str) -> None:
    warnings.warn(message, BenchlibWarning, stacklevel=4)
