"""What changed from one run to another."""

from __future__ import annotations

from typing import Literal

import attrs

from benchlib.model import paths
from benchlib.model.display import renderers
from benchlib.model.source import Source

Status = Literal["kept", "added", "gone"]


def status_of(in_old: bool, in_new: bool) -> Status:
    return "kept" if in_old and in_new else "added" if in_new else "gone"


@attrs.frozen
class Change:
    """One figure in both runs: 0 where the account was absent, None where it was not measured."""

    old: int | None
    new: int | None
    real: int = 0
    """The change as it would be without noise and first compilations. A count has neither."""
    _possible: int = attrs.field(default=0, eq=False, repr=False)
    """The growth that would be real if none of it were noise. 0 where it is too small to matter."""

    @property
    def delta(self) -> int | None:
        return None if self.old is None or self.new is None else self.new - self.old

    @property
    def percent(self) -> float | None:
        """`delta`, of the old figure."""
        return 100 * self.delta / self.old if self.old and self.delta is not None else None

    @property
    def real_percent(self) -> float | None:
        return 100 * self.real / self.old if self.old and self.new is not None else None

    @property
    def noise(self) -> bool:
        """Whether the figures differ, but by no more than unchanged code could."""
        return bool(self.delta) and not self.real


@attrs.frozen
class Row:
    """An account with its subtree, or one kernel or transfer in it. The root is the whole run."""

    account: str
    name: str | None
    """That of the kernel or transfer. None in the account's own row."""
    status: Status
    wall_ns: Change
    """Unknown for a kernel or transfer."""
    device_ns: Change
    launches: Change
    nbytes: Change
    """Transferred."""

    def slower(self, percent: float) -> dict[str, Change]:
        """Those of its "wall" and "device" times that really grew by more than `percent`."""
        times = {"wall": self.wall_ns, "device": self.device_ns}
        return {time: c for time, c in times.items() if (c.real_percent or 0) > percent}


@attrs.frozen
class CodeRow:
    """The self times of one of the program's own functions or lines."""

    path: tuple[str, ...]
    """A function's call path, or only the function of a line."""
    text: str | None
    """That of a line."""
    source: Source | None
    """Where it is in the new run, or else was in the old."""
    status: Status
    host_ns: Change
    wait_ns: Change
    device_ns: Change
    build_ns: Change = Change(0, 0)

    @property
    def times(self) -> dict[str, Change]:
        """By the report's headings."""
        host = {"host": self.host_ns, "waiting": self.wait_ns, "building": self.build_ns}
        return host | {"device": self.device_ns}


def undecided_times(row: Row, percent: float) -> dict[str, Change]:
    """The times that grew by more than `percent`, but not beyond what noise can do."""
    times = {"wall": row.wall_ns, "device": row.device_ns}
    return {
        time: change
        for time, change in times.items()
        if change.old and change.real <= change.old * percent / 100 < change._possible
    }


@attrs.frozen(repr=False)
class Diff:
    """`diff["kernel/step"]` is an account's row, and `str(diff)` the table."""

    rows: tuple[Row, ...]
    """Depth first, each account followed by its kernels and transfers."""
    warnings: tuple[str, ...]
    """Why the runs may not be comparable."""
    runs: tuple[int, int] = (1, 1)
    """How many runs the old and the new snapshot hold."""
    per_run: bool = False
    """Whether the figures are the means of one run, rather than sums."""
    calls: tuple[CodeRow, ...] = ()
    lines: tuple[CodeRow, ...] = ()
    """Only those that changed materially, the largest real change first. So too `calls`."""
    builds: Change = Change(0, 0)
    """How many programs the whole run built."""
    build_ns: Change = Change(0, 0)

    def __getitem__(self, account: paths.AccountLike) -> Row:
        path = paths.resolve(paths.spell(account))
        for row in self.rows:
            if row.account == path:
                return row
        raise KeyError(f"neither run billed anything to the account {path!r}")

    def slowdowns(self, percent: float = 0) -> list[Row]:
        """The rows whose wall or device time really grew by more than `percent`."""
        if not percent >= 0:
            raise ValueError(f"percent is 0 or more, not {percent!r}")
        return [row for row in self.rows if row.slower(percent)]

    def __repr__(self) -> str:
        return f"<Diff of {len(self.rows)} rows, {len(self.slowdowns())} slower>"

    def __str__(self) -> str:
        return renderers["diff"](self)
