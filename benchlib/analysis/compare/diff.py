"""Two runs compared, account by account and kernel by kernel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import attrs

from benchlib.analysis.compare import noise
from benchlib.analysis.compare.diff_code import code_rows
from benchlib.analysis.compare.sides import Key, Side, divided, sides
from benchlib.model import paths
from benchlib.model.account import Operation
from benchlib.model.diff import Change, Diff, Row, status_of
from benchlib.model.distribution import Distribution
from benchlib.model.snapshot import Snapshot

SMALLEST_WALL_NS = 1_000_000
"""A smaller change in an account's wall time in one run is never real."""
ENQUEUE_NS = 30_000
"""How far the host's time for one enqueue swings with what the driver's threads are doing."""
DOUBT = 0.05
"""A growth within the noise is worth a doubt from this share of all wall or device time on."""


def diff(old: Snapshot, new: Snapshot) -> Diff:
    """What changed from `old` to `new`, and which of those changes are more than noise."""
    for snapshot in (old, new):
        if not isinstance(snapshot, Snapshot):
            raise TypeError(
                f"diff() takes snapshots, not {type(snapshot).__name__}. "
                "Read a file with benchlib.load()."
            )
    before, after = sides(old, new)
    rows, (builds, build_ns) = _Comparison(before, after).rows(), _building(before, after)
    return Diff(
        rows,
        tuple(_warnings(before, after)),
        (len(before.runs), len(after.runs)),
        after.per_run,
        *code_rows(before, after, rows, bool(builds.delta)),
        builds,
        build_ns,
    )


def _building(*both: Side) -> tuple[Change, Change]:
    """The number of builds, and their time. With equal numbers, its change is due to caching."""
    counts = (sum(divided(a.builds, s.divisor(p)) for p, a in s.accounts.items()) for s in both)
    times = (sum(s.wall(p, a.build_ns) for p, a in s.accounts.items()) for s in both)
    builds, time = _exact(*counts), _exact(*times)
    return builds, time if builds.real * time.real > 0 else attrs.evolve(time, real=0)


class _Subtree(NamedTuple):
    row: Row
    excused_ns: int = 0
    """The part of its change in wall time that is no change in the code's speed."""


class _Comparison:
    def __init__(self, before: Side, after: Side) -> None:
        self.before, self.after = self.both = before, after
        self.order = sorted({*before.accounts, *after.accounts}, key=paths.split)
        self.summed_runs = 1 if after.per_run else len(after.runs)
        # Runs of microseconds are timed well enough where thousands of them are taken.
        self.smallest_ns = 0 if after.calls_are_runs else SMALLEST_WALL_NS * self.summed_runs
        self.wall_doubt_ns = max(DOUBT * max(map(_wall_ns, self.both)), self.smallest_ns)
        self.device_doubt_ns = DOUBT * max(map(_device_ns, self.both))
        self.operations = {path: list(self._operation_rows(path)) for path in self.order}
        self.slowed: dict[Key, int] = {
            (row.account, row.name or ""): row.device_ns.real
            for rows in self.operations.values()
            for row in rows
        }

    def rows(self) -> tuple[Row, ...]:
        rows: list[Row] = []
        children = defaultdict[str, list[_Subtree]](list)
        for path in reversed(self.order):
            subtree = self._account(path, children.pop(path, []))
            children[paths.parent(path)].append(subtree)
            rows += [*reversed(self.operations[path]), subtree.row]
        return tuple(reversed(rows))

    # ---- Kernels and transfers

    def _operation_rows(self, path: str) -> Iterator[Row]:
        olds, news = (
            {(op.name, op.kind): op for op in side.account(path).operations if op.kind != "sync"}
            for side in self.both
        )
        old_runs, new_runs = (side.divisor(path) for side in self.both)

        def count(old: int | None, new: int | None) -> Change:
            return _exact(old and divided(old, old_runs), new and divided(new, new_runs))

        for key in sorted(olds.keys() | news.keys()):
            absent = Operation(*key, nbytes=0)
            old, new = olds.get(key, absent), news.get(key, absent)
            device = count(_timed_ns(old), _timed_ns(new))
            if old.count and new.count and device.delta is not None:
                real = self._device_change(path, old, new)
                device = _judged(device.old, device.new, real, self.device_doubt_ns)
            yield Row(
                path,
                old.name,
                status_of(key in olds, key in news),
                wall_ns=Change(None, None),
                device_ns=device,
                launches=count(old.count, new.count) if old.kind == "kernel" else Change(0, 0),
                nbytes=count(old.nbytes, new.nbytes) if old.kind == "transfer" else Change(0, 0),
            )

    def _device_change(self, path: str, old: Operation, new: Operation) -> int:
        old_runs, new_runs = (side.divisor(path) for side in self.both)
        untimed = new.count / new.durations.count * old.durations.count / old.count
        scale, old_ns = untimed * old_runs / new_runs, divided(old.device_ns, old_runs)
        # A lone transfer may be the first to touch its pages, and take several times as long.
        lone = old.count * new_runs == new.count * old_runs and 1 in (old.count, new.count)
        ratio = 1 if lone and old.kind != "kernel" else _ratio_by_size(old, new, scale)
        real = round(old_ns * (ratio - 1))
        real = real or noise.gross_change(old_ns, round(new.device_ns * untimed / new_runs))
        olds = self.before.device_ns_by_run((path, old.name), old.device_ns)
        news = self.after.device_ns_by_run((path, new.name), new.device_ns)
        return noise.confirmed_by_runs(
            real, old_ns, olds, [ns * untimed for ns in news], on_host=False
        )

    # ---- Accounts

    def _account(self, path: str, children: Sequence[_Subtree]) -> _Subtree:
        parts = [*self.operations[path], *(child.row for child in children)]
        old, new = (side.account(path) for side in self.both)
        old_ns, new_ns = (side.wall(path, side.account(path).self_ns) for side in self.both)
        if old.self_ns is None or new.self_ns is None:
            real, excused_ns = 0, new_ns - old_ns
        else:
            old_own, new_own = self._without_compiling(path)
            real = self._self_change(path, old_own, new_own)
            excused_ns = (new_ns - new_own) - (old_ns - old_own)
        excused_ns += sum(child.excused_ns for child in children)

        walls, devices = [row.wall_ns for row in parts], [row.device_ns for row in parts]
        wall = _judged(
            None if old.total_ns is None else old_ns + sum(change.old or 0 for change in walls),
            None if new.total_ns is None else new_ns + sum(change.new or 0 for change in walls),
            real + sum(change.real for change in walls),
            self.wall_doubt_ns,
            excused_ns,
        )
        device = _judged(
            _partial_sum([change.old for change in devices]),
            _partial_sum([change.new for change in devices]),
            sum(change.real for change in devices),
            self.device_doubt_ns,
        )
        row = Row(
            path,
            None,
            status_of(path in self.before.accounts, path in self.after.accounts),
            wall_ns=_confirmed_by_total(wall, self.smallest_ns),
            device_ns=_confirmed_by_total(device, 0),
            launches=_exact_sum([row.launches for row in parts]),
            nbytes=_exact_sum([row.nbytes for row in parts]),
        )
        return _Subtree(row, excused_ns)

    def _without_compiling(self, path: str) -> tuple[int, int]:
        """Both self times without warm-ups, and without builds unless their number changed."""
        builds = {divided(side.account(path).builds, side.divisor(path)) for side in self.both}

        def self_ns(side: Side) -> int:
            account = side.account(path)
            build_ns = side.wall(path, account.build_ns) if len(builds) == 1 else 0
            return side.wall(path, account.self_ns) - side.warmups[path] - build_ns

        return self_ns(self.before), self_ns(self.after)

    def _self_change(self, path: str, old_ns: int, new_ns: int) -> int:
        """The real part of the change in an account's self time."""
        old, new = (side.account(path) for side in self.both)
        if path != paths.ROOT and not (old.calls and new.calls):
            return new_ns - old_ns
        olds, news = (side.self_ns_by_run(path) for side in self.both)

        def confirmed(change_ns: int) -> int:
            self_ns = self.before.wall(path, old.self_ns)
            return noise.confirmed_by_runs(change_ns, self_ns, olds, news, on_host=True)

        if gross := confirmed(noise.gross_change(old_ns, new_ns)):
            return gross
        if old.spans.count > max(len(olds), 1) and new.spans.count > max(len(news), 1):
            # Spans include nested blocks, whose change belongs to their own accounts.
            change_ns = self._calls_change(path, old.spans, new.spans)
            return confirmed(noise.within(change_ns, new_ns - old_ns))

        # One call says little, but the commands that it waited for were measured one by one.
        old_waits, new_waits = (side.waits[path] for side in self.both)
        waiting = sum(
            noise.within(self.slowed.get(key, 0), new_waits[key] - old_waits[key])
            for key in old_waits | new_waits
        )
        old_ns, new_ns = old_ns - old_waits.total(), new_ns - new_waits.total()
        if min(len(olds), len(news)) > 1:
            change_ns = self._calls_change(path, Distribution.of(olds), Distribution.of(news))
            change_ns = noise.within(confirmed(change_ns), new_ns - old_ns)
            # An enqueue wakes the driver's threads, which can take the core in every run.
            slice_ns = noise.SLICE_NS * self.summed_runs if old.coverage.total else 0
            return waiting + (change_ns if abs(change_ns) > slice_ns else 0)
        if path == paths.ROOT or old.builds:
            return waiting  # Imports and pyopencl's set-up of kernels have caches of their own.
        return waiting + confirmed(noise.lone_change(old_ns, new_ns))

    def _calls_change(self, path: str, old: Distribution, new: Distribution) -> int:
        old_runs, new_runs = (side.wall_divisor(path) for side in self.both)
        enqueues = min(s.account(path).coverage.total / s.wall_divisor(path) for s in self.both)
        slack_ns = ENQUEUE_NS * enqueues * old_runs
        ratio = noise.real_ratio(old, new, scale=old_runs / new_runs, slack_ns=slack_ns)
        return round(old.total_ns / old_runs * (ratio - 1))


def _wall_ns(side: Side) -> int:
    return sum(side.wall(path, account.self_ns) for path, account in side.accounts.items())


def _device_ns(side: Side) -> int:
    return sum(divided(a.device_ns, side.divisor(path)) for path, a in side.accounts.items())


def _judged(
    old: int | None, new: int | None, real: int, doubt_ns: float, excused_ns: int = 0
) -> Change:
    grown = (Change(old, new).delta or 0) - excused_ns
    return Change(old, new, real, grown if grown > doubt_ns else 0)


def _timed_ns(operation: Operation) -> int | None:
    return operation.device_ns if operation.durations.count or not operation.count else None


def _ratio_by_size(old: Operation, new: Operation, scale: float) -> float:
    """New device time over old, judged apart for each work size that both runs launch often."""
    olds, news = _by_size(old), _by_size(new)
    sizes = [s for s in olds if s in news and min(olds[s].count, news[s].count) >= noise.GROUP]
    if not (sizes and old.device_ns):
        return noise.real_ratio(old.durations, new.durations, scale=scale)
    groups = [(olds.pop(size), news.pop(size)) for size in sizes]
    groups.append((Distribution.sum(olds.values()), Distribution.sum(news.values())))
    change_ns = sum(
        was.total_ns * (noise.real_ratio(was, now, scale=scale) - 1)
        if was.count and now.count
        else now.total_ns * scale - was.total_ns
        for was, now in groups
    )
    return 1 + change_ns / old.device_ns


def _by_size(operation: Operation) -> dict[object, Distribution]:
    """Durations by work sizes, whatever the program. Empty unless all launches are known."""
    sizes = defaultdict[object, Distribution](Distribution)
    for variant in operation.variants:
        sizes[variant.global_size, variant.local_size] += variant.durations
    return sizes if sum(size.count for size in sizes.values()) == operation.durations.count else {}


def _confirmed_by_total(change: Change, smallest_ns: int) -> Change:
    """The real change of the parts, but no more than the change of their total."""
    real = noise.within(change.real, change.delta or 0)
    material = abs(real) > max(noise.DRIFT * min(change.old or 0, change.new or 0), smallest_ns)
    return attrs.evolve(change, real=real if material else 0)


def _exact(old: int | None, new: int | None) -> Change:
    return Change(old, new, Change(old, new).delta or 0)


def _exact_sum(changes: Sequence[Change]) -> Change:
    return _exact(_partial_sum([c.old for c in changes]), _partial_sum([c.new for c in changes]))


def _partial_sum(figures: Sequence[int | None]) -> int | None:
    """The sum of what is known, unless that would pass off the unknown as zero."""
    return sum(filter(None, figures)) or (None if None in figures else 0)


def _coverage(side: Side) -> str:
    coverage, runs = side.snapshot.coverage, side.divisor(paths.ROOT)
    timed, commands = divided(coverage.timed, runs), divided(coverage.commands, runs)
    return f"{timed:,} of {commands:,} timed" if coverage.missing else "all timed"


def _warnings(old: Side, new: Side) -> Iterator[str]:
    for age, side in (("old", old), ("new", new)):
        if not side.snapshot.processes:
            yield f"The {age} run is empty: benchlib was off."
            return
    aspects: dict[str, Callable[[Side], set[str]]] = {
        "device": lambda side: {device.name for device in side.snapshot.devices},
        "driver": lambda side: {f"{d.platform} {d.driver}".strip() for d in side.snapshot.devices},
        "coverage": lambda side: {_coverage(side)},
        "number of processes": lambda side: {f"{len(side.runs[0]):,}"},
    }
    for aspect, describe in aspects.items():
        if describe(old) != describe(new):
            was, now = (", ".join(sorted(describe(side))) or "unknown" for side in (old, new))
            yield f"The {aspect} differs: {was} before, {now} now."
    if old.snapshot.coverage.missing and _coverage(old) == _coverage(new):
        yield f"Device times are incomplete in both runs: {_coverage(old)}."
    for age, side in (("old", old), ("new", new)):
        for account in side.accounts.values():
            if account.errors and account.self_ns is None:
                yield f"{account.path} failed in the {age} run, so its time is not compared."
