"""An account's totals, and those of the kernels and transfers under it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import attrs

from benchlib.model import paths
from benchlib.model.coverage import Coverage
from benchlib.model.distribution import Distribution
from benchlib.model.effects import Effects
from benchlib.model.frozen import FrozenDict
from benchlib.model.kinds import Kind
from benchlib.model.optional import defaults, optional
from benchlib.model.series import Series
from benchlib.model.source import Source
from benchlib.model.sums import Adder, known_sum, least, pooling


@attrs.frozen
class Variant:
    """A kernel's timed launches from one program with one pair of work sizes.

    Those past the limit on variants are pooled in one that has neither a program nor sizes.
    """

    program: str | None
    """A digest of its source and options, if its build was seen."""
    options: str | None
    global_size: tuple[int, ...] | None
    local_size: tuple[int, ...] | None
    durations: Distribution

    # What the driver says of the kernel on the device, where that was asked.
    preferred_multiple: int | None = optional(None)
    largest_group: int | None = optional(None)
    local_bytes: int | None = optional(None)
    """At its first launch, with that of its arguments."""
    private_bytes: int | None = optional(None)
    elementwise: bool = optional(False)
    """By its source, each work item touches only its own element of each buffer."""
    access: str = optional("")
    """By its source, a letter for each of `Command.buffers`: "r"ead only, "w"ritten, or "?"."""
    effects: Effects | None = optional(None)
    """None if its source was not seen or not understood, and in a checkpoint may be too."""

    @property
    def count(self) -> int:
        return self.durations.count

    @property
    def device_ns(self) -> int:
        return self.durations.total_ns


@attrs.frozen
class Operation:
    """All of an account's commands of one name: a kernel, or transfers in one direction."""

    name: str
    kind: Kind
    coverage: Coverage = Coverage()
    durations: Distribution = Distribution()
    """END − START of the timed commands."""
    nbytes: int | None = None
    """Counted at enqueue, so untimed commands are in it. None for kernels, and if unknown."""
    timed_bytes: int = 0
    """The part of `nbytes` that belongs with `device_ns`."""
    queued_ns: int | None = 0
    """QUEUED to SUBMIT, summed."""
    submitted_ns: int | None = 0
    """SUBMIT to START, summed. `warmup_ns` is part of it."""
    warmup_ns: int = 0
    """How long first launches stood ready on an idle device while the driver compiled them."""
    build_ns: int | None = 0
    """The builds of this kernel's programs. Kernels that share a program each report its build."""
    sources: FrozenDict[Source, int] = attrs.field(factory=FrozenDict)
    """How many of the commands each line enqueued."""
    sources_ns: FrozenDict[Source, int] = optional(FrozenDict())
    """Their device time, by line."""
    variants: tuple[Variant, ...] = optional(())
    """Of a kernel, the costliest first."""
    series: Series = optional(Series())
    """The timed commands and their device time, by when they were enqueued."""
    enqueue_ns: int = optional(0)
    """Host time in the calls that enqueued them and did not block."""
    callers_ns: FrozenDict[tuple[Source, Source], int] = optional(FrozenDict())
    """Device time of launches through a helper, by the helper's line and its caller's."""

    @property
    def count(self) -> int:
        """Commands enqueued, timed or not."""
        return self.coverage.total

    @property
    def device_ns(self) -> int:
        return self.durations.total_ns

    @property
    def delay_ns(self) -> int | None:
        """Time spent in the queue before running, without the warm-up."""
        waited = known_sum((self.queued_ns, self.submitted_ns))
        return None if waited is None else waited - self.warmup_ns

    @property
    def bytes_per_second(self) -> float | None:
        """Only copies and fills have a rate, since mapping often moves nothing."""
        moves = self.kind == "transfer" or self.name == "fill"
        if not (moves and self.timed_bytes and self.device_ns):
            return None
        return self.timed_bytes * 1e9 / self.device_ns

    @property
    def source(self) -> Source | None:
        """The line whose commands took the most device time, or else that enqueued the most."""
        lines = self.sources_ns or self.sources
        return max(sorted(lines), key=lines.__getitem__, default=None)


@attrs.frozen
class Account:
    """One node of the tree. A figure that was not measured is None."""

    path: str
    calls: int = 0
    errors: int = 0
    """Calls that left by an exception."""
    self_ns: int | None = 0
    """Wall time during which this was the current account."""
    total_ns: int | None = 0
    """`self_ns` summed over the subtree."""
    spans: Distribution = Distribution()
    """Enter to exit, for each call that has ended."""
    waits: int = 0
    wait_ns: int | None = 0
    """The part of `self_ns` spent blocked on a device."""
    builds: int = 0
    build_ns: int | None = 0
    """The part of `self_ns` spent building programs."""
    cpu_ns: int | None = None
    overhead_ns: int = 0
    """An estimate of the part of `self_ns` that benchlib itself took."""
    operations: tuple[Operation, ...] = ()
    coverage: Coverage = Coverage()
    """That of its operations, and commands that were interrupted before they got a name."""
    device_total_ns: int = 0
    """`device_ns` summed over the subtree."""
    flops: int = 0
    """As declared with `add_work`, like `nbytes`."""
    nbytes: int = 0
    allocated_bytes: int | None = None
    source: Source | None = None
    """Where it was first entered."""
    unexplained_ns: int = optional(0)
    """The part of its waiting in which no timed command ran, beyond a driver's usual latency."""
    host_copies: int = optional(0)
    """Memory objects that were made with COPY_HOST_PTR, which is host work and no command."""
    host_copy_ns: int = optional(0)
    host_copy_bytes: int = optional(0)
    series: Series = optional(Series())
    """Its calls and their spans, by when they ended."""
    mpi_ns: int = optional(0)
    """The part of `self_ns` spent in calls of MPI."""
    nested_ns: FrozenDict[str, int] = optional(FrozenDict())
    """By path, the self time of other accounts while a block of this one was open round them."""
    commands_total: int = optional(0)
    """`commands` summed over the subtree."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def commands(self) -> int:
        """Enqueued while this was the current account, timed or not."""
        return self.coverage.commands

    @property
    def device_ns(self) -> int:
        """The sum of the timed ones' END − START. `coverage` says how complete it is."""
        return sum(operation.device_ns for operation in self.operations)

    @property
    def open_ns(self) -> int | None:
        """How long its blocks lasted from entry to exit. Recursion counts once."""
        return known_sum((self.self_ns, *self.nested_ns.values()))

    @property
    def device_series(self) -> Series:
        return Series.sum(operation.series for operation in self.operations)

    @property
    def host_ns(self) -> int | None:
        """The part of `self_ns` spent neither waiting, building nor in MPI."""
        blocked = known_sum((self.wait_ns, self.build_ns))
        if self.self_ns is None or blocked is None:
            return None
        return self.self_ns - blocked - self.mpi_ns


def _agreed(unknown: object, answers: Sequence[object]) -> object:
    """What devices disagree on is unknown."""
    return answers[0] if len(set(answers)) == 1 else unknown


pool_variants = Adder(
    Variant,
    ("program", "options", "global_size", "local_size"),
    rank_by="device_ns",
    **{name: partial(_agreed, unknown) for name, unknown in defaults(Variant).items()},
).pool
pool = Adder(Operation, ("name", "kind"), variants=pooling(pool_variants)).pool
"""Adds up the operations that share a name and a kind, and sorts them by those."""
pool_accounts = Adder(Account, ("path",), operations=pooling(pool), source=least).pool


def grow_tree(accounts: Iterable[Account]) -> tuple[Account, ...]:
    """Add the missing ancestors, fill in the subtree totals, and sort depth first."""
    tree = {account.path: account for account in accounts}
    for account in list(tree.values()):
        for path in (*paths.lineage(account.path), paths.ROOT):
            if path not in tree:
                tree[path] = _ancestor(path, account)

    order = sorted(tree, key=paths.split)
    wall = {path: tree[path].self_ns for path in order}
    device = {path: tree[path].device_ns for path in order}
    commands = commands_by_subtree(tree.values())
    for path in reversed(order[1:]):
        above = paths.parent(path)
        wall[above] = known_sum((wall[above], wall[path]))
        device[above] += device[path]
    for path, own in tree.items():
        ns, device_ns, count = wall[path], device[path], commands[path]
        if (ns, device_ns, count) != (own.total_ns, own.device_total_ns, own.commands_total):
            tree[path] = attrs.evolve(
                own, total_ns=ns, device_total_ns=device_ns, commands_total=count
            )
    return tuple(tree[path] for path in order)


def commands_by_subtree(accounts: Iterable[Account]) -> Counter[str]:
    counts = Counter[str]()
    for account in accounts:
        if commands := account.commands:
            counts.update(dict.fromkeys((*paths.lineage(account.path), paths.ROOT), commands))
    return counts


def _ancestor(path: str, descendant: Account) -> Account:
    """An account that was never entered: zero in whatever its descendant's recording measured."""
    figures = "self_ns", "wait_ns", "build_ns", "cpu_ns", "allocated_bytes"
    zeros: dict[str, Any] = {name: getattr(descendant, name) and 0 for name in figures}
    return Account(path, **zeros)
