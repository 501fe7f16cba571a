"""The records of many groups as one table, from which the model's values are made by column."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, TypeVar

import attrs

from benchlib.capture import figures
from benchlib.capture.records import CALLED, ID, WIDTH
from benchlib.recording.timeline import Group

T = TypeVar("T")


class Rows:
    """The latest `limit` records, in order of calling. `rows[START]` is a column."""

    def __init__(self, groups: list[Group], limit: int, started_ns: int) -> None:
        self._groups, self._started_ns = groups, started_ns
        self._values = array("q", b"".join(group.records.values for group in groups))
        called = self._values[CALLED::WIDTH].tolist()
        self._order = sorted(range(len(called)), key=called.__getitem__)
        del self._order[: max(len(called) - limit, 0)]
        indices = (repeat(index, len(group.records)) for index, group in enumerate(groups))
        self._group_indices = self._ordered(list(chain.from_iterable(indices)))
        self._columns: dict[int, list[int]] = {}

    def __getitem__(self, column: int) -> list[int]:
        if column not in self._columns:
            self._columns[column] = self._ordered(self._values[column::WIDTH])
        return self._columns[column]

    def _ordered(self, column: Sequence[int]) -> list[int]:
        return [column[at] for at in self._order]

    def host_times(self, column: int) -> list[int]:
        zero = self._started_ns
        return [ns - zero if ns > zero else 0 for ns in self[column]]

    def each(self, of_group: Callable[[Group], T]) -> list[T]:
        """A column of what the records of a group have in common."""
        values = list(map(of_group, self._groups))
        if values and values.count(values[0]) == len(values):
            return values[:1] * len(self._order)
        return [values[index] for index in self._group_indices]

    def unless(
        self, lacks: Callable[[Group], bool], columns: Mapping[str, Sequence[object]]
    ) -> Mapping[str, Sequence[object]]:
        """The columns, with None for the records of the groups that lack them."""
        if not any(gaps := self.each(lacks)):
            return columns
        return {
            name: [None if gap else value for gap, value in zip(gaps, column, strict=True)]
            for name, column in columns.items()
        }

    def figures(self, cls: type) -> dict[str, Mapping[int, Any]]:
        """The parts of a group that has been split share its details."""
        details = {id(group.records.details): group.records.details for group in self._groups}
        return figures.read(cls, details.values())

    def make(self, cls: type[T], **columns: Iterable[object]) -> list[T]:
        """A `cls` for each record. Who called, and the records' own figures, need not be given."""
        columns["account"] = self.each(lambda group: group.account.path)
        columns["source"] = self.each(lambda group: group.call_site.source)
        columns["within"] = self.each(lambda group: group.call_site.within)
        defaults = {field.name: field.default for field in attrs.fields(cls)}  # type: ignore[arg-type]
        for name, by_id in self.figures(cls).items():
            columns.setdefault(name, map(by_id.get, self[ID], repeat(defaults[name])))
        return list(map(cls, *(columns.get(name, repeat(v)) for name, v in defaults.items())))
