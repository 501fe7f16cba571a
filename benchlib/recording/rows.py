"""The records of many groups as one table, from which the model's values are made by column."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from typing import TypeVar

import attrs

from benchlib.intercept import figures
from benchlib.intercept.columns import fill
from benchlib.intercept.records import CALLED, ID, WIDTH
from benchlib.recording.window import Group

T = TypeVar("T")
Columns = dict[str, Iterable[object]]

_SLICE = 1_024
"""Records. Tables of about so many stay in the processor's cache."""


class Rows:
    """`rows[START]` is a column."""

    def __init__(self, cls: type, groups: list[Group], started_ns: int) -> None:
        self.groups, self._started_ns = groups, started_ns
        self._lengths = [len(group.records) for group in groups]
        self._values = array("q", b"".join(group.records.values for group in groups))
        self.ids = self[ID].tolist()
        self.figures = figures.read(cls, (group.records.details for group in groups))

    def __getitem__(self, column: int) -> array[int]:
        return self._values[column::WIDTH]

    def host_times(self, column: int) -> list[int]:
        zero = self._started_ns
        return [ns - zero if ns > zero else 0 for ns in self[column]]

    def each(self, of_group: Callable[[Group], T]) -> Iterator[T]:
        """A column of what the records of a group have in common."""
        values = map(of_group, self.groups)
        if len(self.groups) == len(self.ids):
            return values
        return chain.from_iterable(map(repeat, values, self._lengths))

    def unless(self, lacks: Callable[[Group], bool], columns: Columns) -> Columns:
        """The columns, with None for the records of the groups that lack them."""
        if not any(map(lacks, self.groups)):
            return columns
        gaps = list(self.each(lacks))
        return {
            name: [None if gap else value for gap, value in zip(gaps, column, strict=True)]
            for name, column in columns.items()
        }


def make(
    cls: type[T],
    columns_of: Callable[[Rows], Columns],
    groups: list[Group],
    limit: int,
    started_ns: int,
) -> tuple[T, ...]:
    """A `cls` for each of the latest `limit` records, in order of calling.

    Who called, and the records' own figures, need not be among the columns.
    """
    made: list[T] = []
    called = array("q")
    for part in _slices(groups):
        rows = Rows(cls, part, started_ns)
        columns = columns_of(rows)
        columns["account"] = rows.each(lambda group: group.account.path)
        columns["source"] = rows.each(lambda group: group.call_site.source)
        columns["within"] = rows.each(lambda group: group.call_site.within)
        defaults = {field.name: field.default for field in attrs.fields(cls)}  # type: ignore[arg-type]
        for name, by_id in rows.figures.items():
            columns.setdefault(name, map(by_id.get, rows.ids, repeat(defaults[name])))
        made += from_columns(cls, len(rows.ids), columns)
        called += rows[CALLED]
    order = sorted(range(len(made)), key=called.__getitem__)
    return tuple(map(made.__getitem__, order[max(len(made) - limit, 0) :]))


def from_columns(cls: type[T], count: int, columns: Columns) -> list[T]:
    """So many of a frozen class. Filling them by column is several times as fast as calling it."""
    made = list(map(object.__new__, repeat(cls, count)))
    for field in attrs.fields(cls):  # type: ignore[arg-type]
        fill(getattr(cls, field.name), made, columns.get(field.name, repeat(field.default)))
    return made


def _slices(groups: list[Group]) -> Iterator[list[Group]]:
    start = count = 0
    for end, group in enumerate(groups, 1):
        count += len(group.records)
        if count >= _SLICE or end == len(groups):
            yield groups[start:end]
            start, count = end, 0
