"""Two runs compared, account by account and kernel by kernel."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import attrs

from benchlib.analysis.compare import noise
from benchlib.analysis.compare.diff_code import code_rows
from benchlib.analysis.compare.sides import Key, Part, Side, divided, sides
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
    rows = _Comparison(before, after).rows()
    builds, time = (_exact(before.total(of), after.total(of)) for of in ("builds", "build_ns"))
    return Diff(
        rows,
        tuple(_warnings(before, after)),
        (len(before.runs), len(after.runs)),
        after.per_run,
        *code_rows(before, after, rows, bool(builds.delta)),
        builds,
        # With equal numbers of builds, a change in their time is due to caching.
        time if builds.real * time.real > 0 else attrs.evolve(time, real=0),
    )


class _Comparison:
    def __init__(self, before: Side, after: Side) -> None:
        self.before, self.after = both = before, after
        self.summed_runs = 1 if after.per_run else len(after.runs)
        # Runs of microseconds are timed well enough where thousands of them are taken.
        self.smallest_ns = 0 if after.calls_are_runs else SMALLEST_WALL_NS * self.summed_runs
        self.wall_doubt_ns = max(self.smallest_ns, *(DOUBT * s.total("self_ns") for s in both))
        self.device_doubt_ns = DOUBT * max(side.total("device_ns") for side in both)
        self.slowed: dict[Key, int] = {}
        """The real change in the device time of each kernel and transfer."""
        self.excused_ns = Counter[str]()
        """The part of each subtree's change in wall time that is no change in the code's speed."""

    def rows(self) -> tuple[Row, ...]:
        order = sorted({*self.before.parts, *self.after.parts}, key=paths.split)
        operations = {p: list(self._operation_rows(self.before[p], self.after[p])) for p in order}
        rows: list[Row] = []
        children = defaultdict[str, list[Row]](list)
        for path in reversed(order):
            row = self._account_row(path, operations[path] + children[path])
            children[paths.parent(path)].append(row)
            self.excused_ns[paths.parent(path)] += self.excused_ns[path]
            rows += [*reversed(operations[path]), row]
        return tuple(reversed(rows))

    def _operation_rows(self, before: Part, after: Part) -> Iterator[Row]:
        olds, news = (
            {(op.name, op.kind): op for op in part.account.operations if op.kind != "sync"}
            for part in (before, after)
        )

        def count(old: int | None, new: int | None) -> Change:
            return _exact(old and divided(old, before.runs), new and divided(new, after.runs))

        for key in sorted(olds.keys() | news.keys()):
            absent = Operation(*key, nbytes=0)
            old, new = olds.get(key, absent), news.get(key, absent)
            device = count(_timed_ns(old), _timed_ns(new))
            if old.count and new.count and device.delta is not None:
                real = _device_change(before, old, after, new)
                device = _judged(device.old, device.new, real, self.device_doubt_ns)
            self.slowed[before.account.path, old.name] = device.real
            yield Row(
                before.account.path,
                old.name,
                status_of(key in olds, key in news),
                wall_ns=Change(None, None),
                device_ns=device,
                launches=count(old.count, new.count) if old.kind == "kernel" else Change(0, 0),
                nbytes=count(old.nbytes, new.nbytes) if old.kind == "transfer" else Change(0, 0),
            )

    def _account_row(self, path: str, below: list[Row]) -> Row:
        old, new = self.before[path], self.after[path]
        real = old_ns = new_ns = 0
        if old.account.self_ns is not None and new.account.self_ns is not None:
            # Warm-ups are left out, and so are builds unless their number changed.
            old_ns, new_ns = (
                part.self_ns - part.warmup_ns - (part.build_ns if old.builds == new.builds else 0)
                for part in (old, new)
            )
            real = self._self_change(old, old_ns, new, new_ns)
        self.excused_ns[path] += (new.self_ns - new_ns) - (old.self_ns - old_ns)

        walls = _sum([row.wall_ns for row in below])
        wall = _judged(
            None if old.account.total_ns is None else old.self_ns + (walls.old or 0),
            None if new.account.total_ns is None else new.self_ns + (walls.new or 0),
            real + walls.real,
            self.wall_doubt_ns,
            self.excused_ns[path],
        )
        device = _sum([row.device_ns for row in below])
        device = _judged(device.old, device.new, device.real, self.device_doubt_ns)
        launches, nbytes = _sum([r.launches for r in below]), _sum([r.nbytes for r in below])
        return Row(
            path,
            None,
            status_of(path in self.before.parts, path in self.after.parts),
            wall_ns=_confirmed_by_total(wall, self.smallest_ns),
            device_ns=_confirmed_by_total(device, 0),
            launches=_exact(launches.old, launches.new),
            nbytes=_exact(nbytes.old, nbytes.new),
        )

    def _self_change(self, before: Part, old_ns: int, after: Part, new_ns: int) -> int:
        """The real part of the change in an account's self time."""
        old, new = before.account, after.account
        if old.path != paths.ROOT and not (old.calls and new.calls):
            return new_ns - old_ns
        olds, news = before.self_ns_by_run(), after.self_ns_by_run()

        def confirmed(change_ns: int) -> int:
            return noise.confirmed_by_runs(change_ns, before.self_ns, olds, news, on_host=True)

        def calls_change(was: Distribution, now: Distribution) -> int:
            enqueues = min(part.account.coverage.total / part.wall_runs for part in (before, after))
            runs, scale = before.wall_runs, before.wall_runs / after.wall_runs
            ratio = noise.real_ratio(was, now, scale=scale, slack_ns=ENQUEUE_NS * enqueues * runs)
            return round(was.total_ns / runs * (ratio - 1))

        if gross := confirmed(noise.gross_change(old_ns, new_ns)):
            return gross
        if old.spans.count > max(len(olds), 1) and new.spans.count > max(len(news), 1):
            # Spans include nested blocks, whose change belongs to their own accounts.
            return confirmed(noise.within(calls_change(old.spans, new.spans), new_ns - old_ns))

        # One call says little, but the commands that it waited for were measured one by one.
        waiting = sum(
            noise.within(self.slowed.get(key, 0), after.waits[key] - before.waits[key])
            for key in before.waits | after.waits
        )
        old_ns, new_ns = old_ns - before.waits.total(), new_ns - after.waits.total()
        if min(len(olds), len(news)) > 1:
            change_ns = calls_change(Distribution.of(olds), Distribution.of(news))
            change_ns = noise.within(confirmed(change_ns), new_ns - old_ns)
            # An enqueue wakes the driver's threads, which can take the core in every run.
            slice_ns = noise.SLICE_NS * self.summed_runs if old.coverage.total else 0
            return waiting + (change_ns if abs(change_ns) > slice_ns else 0)
        if old.path == paths.ROOT or old.builds:
            return waiting  # Imports and pyopencl's set-up of kernels have caches of their own.
        return waiting + confirmed(noise.lone_change(old_ns, new_ns))


def _device_change(before: Part, old: Operation, after: Part, new: Operation) -> int:
    untimed = new.count / new.durations.count * old.durations.count / old.count
    scale, old_ns = untimed * before.runs / after.runs, divided(old.device_ns, before.runs)
    # A lone transfer may be the first to touch its pages, and take several times as long.
    lone = old.count * after.runs == new.count * before.runs and 1 in (old.count, new.count)
    ratio = 1 if lone and old.kind != "kernel" else _ratio_by_size(old, new, scale)
    real = round(old_ns * (ratio - 1))
    real = real or noise.gross_change(old_ns, round(new.device_ns * untimed / after.runs))
    news = [ns * untimed for ns in after.device_ns_by_run(new)]
    return noise.confirmed_by_runs(real, old_ns, before.device_ns_by_run(old), news, on_host=False)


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


def _sum(changes: Sequence[Change]) -> Change:
    olds, news = [change.old for change in changes], [change.new for change in changes]
    return Change(_partial_sum(olds), _partial_sum(news), sum(change.real for change in changes))


def _partial_sum(figures: Sequence[int | None]) -> int | None:
    """The sum of what is known, unless that would pass off the unknown as zero."""
    return sum(filter(None, figures)) or (None if None in figures else 0)


def _coverage(side: Side) -> str:
    coverage, runs = side.snapshot.coverage, side[paths.ROOT].runs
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
        for account in side.snapshot.accounts:
            if account.errors and account.self_ns is None:
                yield f"{account.path} failed in the {age} run, so its time is not compared."
