"""A snapshot of commands that another profiler recorded: one process with one device."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter, lt

import attrs

from benchlib.analysis.sweep import measure
from benchlib.model import kinds, paths
from benchlib.model.account import Account, Operation, grow_tree, pool
from benchlib.model.coverage import Coverage
from benchlib.model.device import Device, Queue
from benchlib.model.distribution import Distribution
from benchlib.model.errors import FormatError
from benchlib.model.frozen import FrozenDict
from benchlib.model.kinds import Kind
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.sums import grouped
from benchlib.model.timeline import Command, Timeline

MAX_AT_ONCE = 1000
"""Of differently named commands. Each pair of names costs time whenever it overlaps."""

_FUTHARK_COPY = re.compile(r"copy_(lmad_)?((host|dev)_to_(host|dev)|scalar_(to|from)_dev)")
_OUR_NAMES: dict[str, Kind] = {
    **dict.fromkeys((kinds.UPLOAD, kinds.DOWNLOAD, kinds.DEVICE_COPY), "transfer"),
    **dict.fromkeys(("fill", "map", "unmap", "migrate", "free"), "memory"),
}


@lru_cache(maxsize=1024)
def identify(name: str) -> tuple[Kind, str | None]:
    """The kind and the command type that a name gives away. Any other is taken for a kernel's."""
    if name in kinds.COMMAND_TYPES.values():
        kind, _ = kinds.classify(name)
        return "other" if kind == "sync" else kind, name  # The file counts a marker's time.
    return "transfer" if _FUTHARK_COPY.fullmatch(name) else _OUR_NAMES.get(name, "kernel"), None


def unmeasured(path: str) -> Account:
    return Account(path, self_ns=None, wait_ns=None, build_ns=None)


def assemble(
    commands: Sequence[Command],
    queues: Iterable[str],
    peak_bytes: Mapping[str, int] = FrozenDict(),
    accounts: Sequence[Account] = (),
    unstamped: Iterable[str] = (),
) -> Snapshot:
    """The snapshot of these commands. `accounts` are those whose wall time the file knows.

    `unstamped` are the names of further commands, which have no times and are billed to the root.
    """
    tree = {account.path: account for account in accounts} or {paths.ROOT: unmeasured(paths.ROOT)}
    billed = {
        path: list(map(_operation, grouped(own, attrgetter("name", "kind")).values()))
        for path, own in grouped(commands, attrgetter("account")).items()
    }
    for name, count in Counter(unstamped).items():
        billed.setdefault(paths.ROOT, []).append(_untimed(name, count))
    for path, parts in billed.items():
        operations, coverage = pool(parts), Coverage.sum(part.coverage for part in parts)
        account = tree.get(path) or unmeasured(path)
        tree[path] = attrs.evolve(account, operations=operations, coverage=coverage)

    names = list(queues)
    # Of what was read, not of the bytes: a copy in another encoding is the same recording.
    digest = hashlib.sha256(ascii((names, sorted(peak_bytes.items()), accounts)).encode())
    for c in commands:
        digest.update(ascii((c.name, c.account, c.queue, c.start_ns, c.duration_ns)).encode())
    process = Process(digest.hexdigest()[:32], peak_bytes=FrozenDict(peak_bytes))
    device = Device("device", process.id, queues=tuple(map(Queue, names)))
    return Snapshot(
        (process,),
        grow_tree(tree.values()),
        (_measured(device, commands),) if commands else (),
        timeline=Timeline(tuple(commands)),
    )


def _operation(commands: list[Command]) -> Operation:
    sizes = [command.nbytes for command in commands if command.nbytes is not None]
    nbytes = sum(sizes) if len(sizes) == len(commands) else None
    return Operation(
        commands[0].name,
        commands[0].kind,
        Coverage(timed=len(commands)),
        Distribution.of(command.duration_ns for command in commands),
        nbytes,
        timed_bytes=nbytes or 0,
        queued_ns=None,
        submitted_ns=None,
        sources=FrozenDict(Counter(command.source for command in commands if command.source)),
    )


def _untimed(name: str, count: int) -> Operation:
    if name in ("BARRIER", "MARKER"):
        return Operation(name, "sync", Coverage(sync=count), queued_ns=None, submitted_ns=None)
    coverage = Coverage(invalid_stamps=count)
    return Operation(name, identify(name)[0], coverage, queued_ns=None, submitted_ns=None)


def _measured(device: Device, commands: Sequence[Command]) -> Device:
    intervals = [
        (c.start_ns, c.end_ns, c.name, c.kind == "kernel")
        for c in commands
        if c.start_ns is not None and c.end_ns is not None
    ]
    if not intervals:
        return attrs.evolve(device, sum_ns=sum(command.duration_ns for command in commands))
    if len({command.name for command in commands}) > MAX_AT_ONCE:
        starts, ends = sorted(i[0] for i in intervals), sorted(i[1] for i in intervals)
        if any(map(lt, starts[MAX_AT_ONCE:], ends)):
            raise FormatError(f"more events run at once than the limit of {MAX_AT_ONCE:,}")
    return measure(device, intervals)
