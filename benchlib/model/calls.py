"""The program's own functions and lines: a second view beside the accounts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import attrs

from benchlib.model.kinds import Kind
from benchlib.model.optional import optional
from benchlib.model.source import LibraryLine, blurred

T = TypeVar("T")

MAX_INSIDE = 32
"""Of a line's `inside`, this many keep all their places."""
MAX_MOMENTS = 64


@attrs.frozen
class Enqueued:
    """The finished commands of one name that a function or a line enqueued."""

    name: str
    kind: Kind
    count: int
    timed: int
    device_ns: int


@attrs.frozen(kw_only=True)
class Figures:
    """Self figures, so that they add up to the run's. Those of the host are sampled."""

    host_ns: int | None = None
    """Time spent neither waiting nor building. It is sampled, and None without sampling."""
    wait_ns: int = 0
    build_ns: int = 0
    nbytes: int = 0
    operations: tuple[Enqueued, ...] = ()
    asleep_ns: int = optional(0)
    """The part of `host_ns` in which the thread slept, or waited for input, a lock or the GIL."""
    gc_ns: int = optional(0)
    """The part of `host_ns` in the garbage collector."""
    import_ns: int = optional(0)
    """The part of `host_ns` in importing modules. No time is in two of these three parts."""
    idle_ns: int = optional(0)
    """Time asleep that no account is billed for: of a thread, not the main one, in no block.
    It is no part of `host_ns`."""
    mpi_ns: int = optional(0)
    """Time in calls of MPI, which is exact, and no part of `host_ns`."""

    @property
    def wall_ns(self) -> int:
        return (self.host_ns or 0) + self.wait_ns + self.build_ns + self.mpi_ns

    @property
    def work_ns(self) -> int:
        """What is left of `host_ns` without its three parts."""
        return (self.host_ns or 0) - self.asleep_ns - self.gc_ns - self.import_ns

    @property
    def commands(self) -> int:
        return sum(operation.count for operation in self.operations)

    @property
    def device_ns(self) -> int:
        return sum(operation.device_ns for operation in self.operations)


@attrs.frozen
class Call(Figures):
    """A function, reached by one path while one account was current."""

    path: tuple[str, ...]
    """Qualified names, outermost first. Empty where none of the program's code was running."""
    account: str
    file: str
    line: int
    """Where the function is defined."""
    files: tuple[str, ...] = optional(())
    """Of each function of the path. Empty in a run of an older release."""


@attrs.frozen
class Inside:
    """A part of a line's `work_ns` that was spent in the Python code of libraries."""

    host_ns: int
    library: LibraryLine | None = optional(None)
    """The innermost line of a third-party library, short of what pyopencl called."""
    pyopencl: LibraryLine | None = optional(None)
    """The outermost function of pyopencl, at its definition. A kernel's invoker is none."""
    innermost: LibraryLine | None = optional(None)
    """The innermost Python frame of all."""

    def _blurred(self) -> Inside:
        return Inside(self.host_ns, blurred(self.library), self.pyopencl, blurred(self.innermost))


@attrs.frozen
class Line(Figures):
    file: str
    line: int
    function: str
    text: str | None = optional(None)
    """Kept for the dearest lines only."""
    inside: tuple[Inside, ...] = optional(())
    """The dearest first. The rest of `work_ns` was in the line itself, or in C that it called."""
    moments: tuple[tuple[int, int], ...] = optional(())
    """When it worked, as a thread's ident and ns since the recording began. Each stands for an
    equal share of `work_ns`. Only the dearest lines have them, and none that were pooled."""

    @property
    def is_import(self) -> bool:
        by_text = (self.text or "").startswith(("import ", "from "))
        return by_text or 2 * self.import_ns > cost_ns(self)


F = TypeVar("F", bound=Figures)


def total(parts: list[F]) -> F:
    """The first of them, with the figures of all. Time that was not sampled adds nothing."""
    if len(parts) == 1:
        return parts[0]
    sampled = [part.host_ns for part in parts if part.host_ns is not None]
    operations = _grouped((op for p in parts for op in p.operations), lambda op: (op.name, op.kind))
    return attrs.evolve(
        parts[0],
        host_ns=sum(sampled) if sampled else None,
        wait_ns=sum(part.wait_ns for part in parts),
        build_ns=sum(part.build_ns for part in parts),
        nbytes=sum(part.nbytes for part in parts),
        asleep_ns=sum(part.asleep_ns for part in parts),
        gc_ns=sum(part.gc_ns for part in parts),
        import_ns=sum(part.import_ns for part in parts),
        idle_ns=sum(part.idle_ns for part in parts),
        mpi_ns=sum(part.mpi_ns for part in parts),
        operations=tuple(
            Enqueued(
                same[0].name,
                same[0].kind,
                sum(op.count for op in same),
                sum(op.timed for op in same),
                sum(op.device_ns for op in same),
            )
            for same in operations
        ),
    )


def pool_calls(calls: Iterable[Call]) -> tuple[Call, ...]:
    groups = _grouped(calls, lambda c: (c.path, c.account, c.file, c.line, c.files))
    return tuple(map(total, groups))


def pool_lines(lines: Iterable[Line]) -> tuple[Line, ...]:
    groups = _grouped(lines, lambda line: (line.file, line.line, line.function))
    return tuple(map(_pool_line, groups))


def _pool_line(same: list[Line]) -> Line:
    line = total(sorted(same, key=lambda line: line.text or "")[::-1])
    inside = _pool_inside(part for each in same for part in each.inside)
    inside = _pool_inside([*inside[:MAX_INSIDE], *map(Inside._blurred, inside[MAX_INSIDE:])])
    return attrs.evolve(line, inside=inside, moments=()) if inside or line.moments else line


def _pool_inside(parts: Iterable[Inside]) -> tuple[Inside, ...]:
    sums: Counter[tuple[LibraryLine | None, ...]] = Counter()
    for part in parts:
        sums[part.library, part.pyopencl, part.innermost] += part.host_ns
    return tuple(Inside(ns, *places) for places, ns in sums.most_common())


def cost_ns(figures: Figures) -> int:
    """What functions and lines are ranked by: time on the host or, if more, on the device."""
    return max(figures.wall_ns, figures.device_ns)


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """In the order of their keys."""
    groups: dict[Any, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return [groups[each] for each in sorted(groups)]
