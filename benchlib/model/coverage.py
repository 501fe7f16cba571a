"""What became of the commands that benchlib saw."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter

import attrs

from benchlib.model.optional import optional


@attrs.frozen
class Coverage:
    """Every command is in exactly one of `timed`, `untimed`, `failed`, `pending` and `sync`."""

    timed: int = 0
    failed: int = 0
    pending: int = 0
    """Still running when the snapshot was taken."""
    sync: int = 0
    """Markers and barriers, which carry no device time."""

    # The reasons for `untimed`.
    no_profiling: int = 0
    invalid_stamps: int = 0
    interrupted: int = 0
    over_limit: int = 0
    internal_error: int = optional(0)

    @property
    def untimed(self) -> int:
        lost = self.interrupted + self.over_limit + self.internal_error
        return self.no_profiling + self.invalid_stamps + lost

    @property
    def missing(self) -> int:
        """Commands whose device time is in no sum."""
        return self.untimed + self.failed + self.pending

    @property
    def commands(self) -> int:
        """Without markers and barriers, which ask no work of a device."""
        return self.timed + self.missing

    @property
    def total(self) -> int:
        return self.commands + self.sync

    @classmethod
    def sum(cls, parts: Iterable[Coverage]) -> Coverage:
        return cls(*map(sum, zip(*map(_counts, parts), strict=True)))

    def __add__(self, other: Coverage) -> Coverage:
        return Coverage.sum((self, other))


_counts = attrgetter(*attrs.fields_dict(Coverage))
