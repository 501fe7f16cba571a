"""The program's own functions and lines: a second view beside the accounts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import attrs

from benchlib.model.kinds import Kind
from benchlib.model.optional import optional
from benchlib.model.source import LibraryLine, blurred
from benchlib.model.sums import Adder, joined, pooling

MAX_INSIDE = 32
"""Of a line's `inside`, this many keep all their places."""
MAX_MOMENTS = 64
UNPLACED = "(place unknown)"
"""The file and the function of host time that the coarse sampler could not place."""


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


@attrs.frozen
class Line(Figures):
    file: str
    line: int
    """0 for time in `function` whose line is not known, or outside the program."""
    function: str
    text: str | None = optional(None)
    """Kept for the costliest lines only. Empty where merged runs had different text here."""
    inside: tuple[Inside, ...] = optional(())
    """The costliest first. The rest of `work_ns` was in the line itself, or in C that it called."""
    moments: tuple[tuple[int, int], ...] = optional(())
    """When it worked, as a thread's ident and ns since the recording began. Each stands for an
    equal share of `work_ns`. Only the costliest lines have them, and none that were pooled."""

    @property
    def is_import(self) -> bool:
        """Whether it is an import statement, and not a call that happens to import."""
        if self.text:
            return self.text.startswith(("import ", "from "))
        return not self.operations and self.import_ns > 0.9 * self.wall_ns


F = TypeVar("F", bound=Figures)


def cost_ns(figures: Figures) -> int:
    """What functions and lines are ranked by: time on the host or, if more, on the device."""
    return max(figures.wall_ns, figures.device_ns)


def _sampled_sum(times_ns: Sequence[int | None]) -> int | None:
    """Time that was not sampled adds nothing."""
    sampled = [ns for ns in times_ns if ns is not None]
    return sum(sampled) if sampled else None


def _agreed_text(texts: Sequence[str | None]) -> str | None:
    known = set(texts) - {None}
    return "" if len(known) > 1 else next(iter(known), None)


pool_enqueued = Adder(Enqueued, ("name", "kind")).pool
_INSIDE = Adder(Inside, ("library", "pyopencl", "innermost"), rank_by="host_ns")
_RULES: dict[str, Any] = {"host_ns": _sampled_sum, "operations": pooling(pool_enqueued)}
_LINES = Adder(
    Line, ("file", "line", "function"), text=_agreed_text, inside=joined, moments=joined, **_RULES
)
_FIGURES = Adder(Figures, **_RULES)
pool_calls = Adder(Call, ("path", "account", "file", "line", "files"), **_RULES).pool


def total(parts: list[F]) -> F:
    """The first of them, with the figures of all."""
    return attrs.evolve(parts[0], **_FIGURES.sums(parts)) if len(parts) > 1 else parts[0]


def pool_lines(lines: Iterable[Line]) -> tuple[Line, ...]:
    return tuple(map(_bounded, _LINES.pool(lines)))


def _bounded(line: Line) -> Line:
    """Without its moments, and with only the costliest places inside libraries."""
    if not (line.inside or line.moments):
        return line
    inside = _INSIDE.pool(line.inside)
    rest = (
        Inside(part.host_ns, blurred(part.library), part.pyopencl, blurred(part.innermost))
        for part in inside[MAX_INSIDE:]
    )
    return attrs.evolve(line, inside=_INSIDE.pool([*inside[:MAX_INSIDE], *rest]), moments=())
