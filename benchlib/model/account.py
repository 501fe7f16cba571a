"""An account's totals, and those of the kernels and transfers under it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import attrs

from benchlib.model import paths
from benchlib.model.coverage import Coverage
from benchlib.model.distribution import Distribution
from benchlib.model.frozen import FrozenDict
from benchlib.model.kinds import Kind
from benchlib.model.source import Source


def add_known(a: int | None, b: int | None) -> int | None:
    """A sum is unknown if either part is."""
    return None if a is None or b is None else a + b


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
        waited = add_known(self.queued_ns, self.submitted_ns)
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
        """The line that enqueued the most of them."""
        return max(sorted(self.sources), key=self.sources.__getitem__, default=None)

    def __add__(self, other: Operation) -> Operation:
        return Operation(
            self.name,
            self.kind,
            self.coverage + other.coverage,
            self.durations + other.durations,
            add_known(self.nbytes, other.nbytes),
            self.timed_bytes + other.timed_bytes,
            add_known(self.queued_ns, other.queued_ns),
            add_known(self.submitted_ns, other.submitted_ns),
            self.warmup_ns + other.warmup_ns,
            add_known(self.build_ns, other.build_ns),
            FrozenDict(Counter(self.sources) + Counter(other.sources)),
        )


def pool(operations: Iterable[Operation]) -> tuple[Operation, ...]:
    """Add up the operations that share a name and a kind, and sort them by those."""
    pooled: dict[tuple[str, str], Operation] = {}
    for operation in operations:
        key = operation.name, operation.kind
        pooled[key] = pooled[key] + operation if key in pooled else operation
    return tuple(pooled[key] for key in sorted(pooled))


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

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def commands(self) -> int:
        """Timed commands enqueued while this was the current account."""
        return self.coverage.timed

    @property
    def device_ns(self) -> int:
        """The sum of their END − START. `coverage` says how complete it is."""
        return sum(operation.device_ns for operation in self.operations)

    @property
    def host_ns(self) -> int | None:
        """The part of `self_ns` spent neither waiting nor building."""
        blocked = add_known(self.wait_ns, self.build_ns)
        return None if self.self_ns is None or blocked is None else self.self_ns - blocked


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
    for path in reversed(order[1:]):
        above = paths.parent(path)
        wall[above] = add_known(wall[above], wall[path])
        device[above] += device[path]
    return tuple(
        attrs.evolve(tree[path], total_ns=wall[path], device_total_ns=device[path])
        for path in order
    )


def _ancestor(path: str, descendant: Account) -> Account:
    """An account that was never entered: zero in whatever its descendant's recording measured."""

    def zero(figure: int | None) -> int | None:
        return None if figure is None else 0

    return Account(
        path,
        self_ns=zero(descendant.self_ns),
        wait_ns=zero(descendant.wait_ns),
        build_ns=zero(descendant.build_ns),
        cpu_ns=zero(descendant.cpu_ns),
        allocated_bytes=zero(descendant.allocated_bytes),
    )
