"""Two runs compared, account by account and kernel by kernel."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import attrs

from benchlib.analysis import noise
from benchlib.model import paths
from benchlib.model.account import Account, Operation
from benchlib.model.diff import Change, Diff, Row, Status
from benchlib.model.snapshot import Snapshot

SMALLEST_WALL_NS = 1_000_000
"""A smaller change in an account's wall time is never real."""
ENQUEUE_NS = 30_000
"""How far the host's time for one enqueue swings with what the driver's threads are doing."""

_Key = tuple[str, str]
"""An account, and the name of a kernel or transfer in it."""


def diff(old: Snapshot, new: Snapshot) -> Diff:
    """What changed from `old` to `new`, and which of those changes are more than noise."""
    for snapshot in (old, new):
        if not isinstance(snapshot, Snapshot):
            raise TypeError(
                f"diff() takes snapshots, not {type(snapshot).__name__}. "
                "Read a file with benchlib.load()."
            )
    before, after = _Run.of(old), _Run.of(new)
    order = sorted({paths.ROOT, *old, *new}, key=paths.split)
    operations = {path: list(_operation_rows(path, before, after)) for path in order}
    slowed = {
        (path, row.name or ""): row.device_ns.real for path in order for row in operations[path]
    }

    rows: list[Row] = []
    children: defaultdict[str, list[Row]] = defaultdict(list)
    for path in reversed(order):
        parts = operations[path] + children.pop(path, [])
        row = _account_row(path, before, after, parts, slowed)
        children[paths.parent(path)].append(row)
        rows += [*reversed(operations[path]), row]
    return Diff(tuple(reversed(rows)), tuple(_warnings(old, new)))


@attrs.frozen
class _Run:
    accounts: dict[str, Account]
    waits: defaultdict[str, Counter[_Key]]
    """How long each account waited for each kernel or transfer to run."""
    warmups: Counter[str]
    """How long each account waited for the driver to compile first launches."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> _Run:
        accounts = {account.path: account for account in snapshot.accounts}
        run = cls({paths.ROOT: snapshot[paths.ROOT]} | accounts, defaultdict(Counter), Counter())
        for blame in snapshot.blames:
            if blame.warmup:
                run.warmups[blame.account] += blame.wait_ns
            else:
                run.waits[blame.account][blame.enqueued_in, blame.name] += blame.wait_ns
        return run

    def account(self, path: str) -> Account:
        return self.accounts.get(path) or Account(path)


def _operation_rows(path: str, before: _Run, after: _Run) -> Iterator[Row]:
    olds, news = (
        {(op.name, op.kind): op for op in run.account(path).operations if op.kind != "sync"}
        for run in (before, after)
    )
    for key in sorted(olds.keys() | news.keys()):
        absent = Operation(*key, nbytes=0)
        old, new = olds.get(key, absent), news.get(key, absent)
        launched, moved = old.kind == "kernel", old.kind == "transfer"
        yield Row(
            path,
            old.name,
            _status(key in olds, key in news),
            wall_ns=Change(None, None),
            device_ns=_device_change(old, new),
            launches=_exact(old.count, new.count) if launched else Change(0, 0),
            nbytes=_exact(old.nbytes, new.nbytes) if moved else Change(0, 0),
        )


def _device_change(old: Operation, new: Operation) -> Change:
    old_ns, new_ns = (
        op.device_ns if op.durations.count or not op.count else None for op in (old, new)
    )
    if old_ns is None or new_ns is None:
        return Change(old_ns, new_ns)
    if not (old.count and new.count):
        return _exact(old_ns, new_ns)
    scale = new.count / new.durations.count * old.durations.count / old.count
    # A lone transfer may be the first to touch its pages, which can take it several times as long.
    lone = old.kind != "kernel" and old.count == new.count == 1
    ratio = 1 if lone else noise.real_ratio(old.durations, new.durations, scale=scale)
    real = round(old_ns * (ratio - 1))
    return Change(old_ns, new_ns, real or noise.gross_change(old_ns, round(new_ns * scale)))


def _account_row(
    path: str, before: _Run, after: _Run, parts: Sequence[Row], slowed: dict[_Key, int]
) -> Row:
    """`parts` are the rows of its kernels, its transfers and the accounts right below it."""
    below = sum(row.wall_ns.real for row in parts)
    wall = Change(
        before.account(path).total_ns,
        after.account(path).total_ns,
        below + _own_wall_change(path, before, after, slowed),
    )
    devices = [row.device_ns for row in parts]
    device = Change(
        _partial_sum([change.old for change in devices]),
        _partial_sum([change.new for change in devices]),
        sum(change.real for change in devices),
    )
    return Row(
        path,
        None,
        _status(path in before.accounts, path in after.accounts),
        wall_ns=_confirmed(wall, SMALLEST_WALL_NS),
        device_ns=_confirmed(device, 0),
        launches=_exact_sum([row.launches for row in parts]),
        nbytes=_exact_sum([row.nbytes for row in parts]),
    )


def _own_wall_change(path: str, before: _Run, after: _Run, slowed: dict[_Key, int]) -> int:
    """The real change in an account's self time."""
    old, new = before.account(path), after.account(path)
    # A cache decides what a build or a first launch costs. The code decides how many there are.
    old_ns, new_ns = (
        (account.self_ns or 0)
        - run.warmups[path]
        - ((account.build_ns or 0) if old.builds == new.builds else 0)
        for account, run in ((old, before), (new, after))
    )
    if path != paths.ROOT and not (old.calls and new.calls):
        return new_ns - old_ns
    if gross := noise.gross_change(old_ns, new_ns):
        return gross
    if min(old.spans.count, new.spans.count) > 1:
        slack_ns = ENQUEUE_NS * min(old.coverage.total, new.coverage.total)
        ratio = noise.real_ratio(old.spans, new.spans, slack_ns=slack_ns)
        # Spans include nested blocks, whose change belongs to their own accounts.
        return noise.within(round(old.spans.total_ns * (ratio - 1)), new_ns - old_ns)

    # One call says little, but the commands that it waited for were measured one by one.
    old_waits, new_waits = before.waits[path], after.waits[path]
    waiting = sum(
        noise.within(slowed.get(key, 0), new_waits[key] - old_waits[key])
        for key in old_waits | new_waits
    )
    if path == paths.ROOT or old.builds:
        return waiting  # Imports and pyopencl's set-up of kernels have cold caches of their own.
    return waiting + noise.lone_change(old_ns - old_waits.total(), new_ns - new_waits.total())


def _confirmed(change: Change, smallest_ns: int) -> Change:
    """What the parts say has changed, as far as their total bears that out."""
    real = noise.within(change.real, change.delta or 0)
    material = abs(real) > max(noise.DRIFT * min(change.old or 0, change.new or 0), smallest_ns)
    return attrs.evolve(change, real=real if material else 0)


def _status(in_old: bool, in_new: bool) -> Status:
    return "kept" if in_old and in_new else "added" if in_new else "gone"


def _exact(old: int | None, new: int | None) -> Change:
    return Change(old, new, Change(old, new).delta or 0)


def _exact_sum(changes: Sequence[Change]) -> Change:
    return _exact(_partial_sum([c.old for c in changes]), _partial_sum([c.new for c in changes]))


def _partial_sum(figures: Sequence[int | None]) -> int | None:
    """The sum of what is known, unless that would pass off the unknown as zero."""
    return sum(filter(None, figures)) or (None if None in figures else 0)


def _coverage(snapshot: Snapshot) -> str:
    coverage = snapshot.coverage
    commands = coverage.total - coverage.sync
    return f"{coverage.timed:,} of {commands:,} timed" if coverage.missing else "all timed"


def _warnings(old: Snapshot, new: Snapshot) -> Iterator[str]:
    for age, snapshot in (("old", old), ("new", new)):
        if not snapshot.processes:
            yield f"The {age} run is empty: benchlib was off."
            return
    aspects: dict[str, Callable[[Snapshot], set[str]]] = {
        "device": lambda run: {device.name for device in run.devices},
        "driver": lambda run: {f"{d.platform} {d.driver}".strip() for d in run.devices},
        "coverage": lambda run: {_coverage(run)},
        "number of processes": lambda run: {f"{len(run.processes):,}"},
    }
    for aspect, describe in aspects.items():
        if describe(old) != describe(new):
            was, now = (", ".join(sorted(describe(run))) or "unknown" for run in (old, new))
            yield f"The {aspect} differs: {was} before, {now} now."
    if old.coverage.missing and _coverage(old) == _coverage(new):
        yield f"Device times are incomplete in both runs: {_coverage(old)}."
