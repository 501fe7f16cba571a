"""The model's values as JSON and back, led by their annotations.

Like values are read together, as a column: all the accounts' `calls`, then all their `errors`. So
the loops run inside Python's built-in functions, which is several times as fast.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate, chain, pairwise, repeat
from operator import attrgetter, itemgetter
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import attrs

from benchlib.model.device import Clock
from benchlib.model.frozen import FrozenDict
from benchlib.model.join import Join
from benchlib.model.optional import defaults
from benchlib.model.timeline import Block, Command, ObjectCall, Wait
from benchlib.peers import untrusted
from benchlib.peers.untrusted import Fault, expect, list_of, member, unexpected

_LIMIT = 1 << 192
"""Room for any sum of squared nanoseconds, yet products of a few figures still fit a float."""

_SIGNED = {Clock: {"points"}, Command: {"called_ns", "returned_ns"}}
_SIGNED |= {Block: {"start_ns", "end_ns"}, Wait: {"start_ns", "end_ns"}}
"""Host times, which can lie before the recording began. No other integer is negative."""

_ABSENT = object()
_IN_COLUMNS = (Command, Block, Wait, Join, ObjectCall)

ColumnReader = Callable[[list[Any]], Sequence[Any]]
"""The first key of a `Fault` that it raises is the row."""


class _Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: ColumnReader


def to_json(hint: Any, value: object) -> Any:
    return _codec(hint).write(value)


def from_json(hint: Any, document: object) -> Any:
    return _read_at(_codec(hint).read, [document], lambda _: ())[0]


def _read_at(
    read: ColumnReader, column: list[Any], keys_of: Callable[[int], tuple[str | int, ...]]
) -> Sequence[Any]:
    """Read a column whose rows were gathered from the places that `keys_of` names."""
    try:
        return read(column)
    except Fault as fault:
        fault.keys = (*keys_of(int(fault.keys[0])), *fault.keys[1:])
        raise


def _as_is(value: Any) -> Any:
    return value


@cache
def _codec(hint: Any, lowest: int = 0) -> _Codec:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is int:
        return _Codec(_as_is, _integers(lowest, _LIMIT))
    if hint is float:
        return _Codec(_as_is, list_of(untrusted.number(1e-20, 1e20)))
    if hint in (str, bool):
        return _Codec(_as_is, lambda column: _expect_all(hint, column))
    if origin is Literal:
        return _choice(arguments)
    if type(None) in arguments:
        return _nullable(_codec(arguments[0], lowest))
    if origin is FrozenDict:
        return _mapping(*arguments)
    if origin is not tuple:
        return _record(hint)
    if arguments[-1] is not ...:
        return _pair(_codec(arguments[0], lowest), _codec(arguments[1], lowest))
    if arguments[0] in _IN_COLUMNS:
        return _table(arguments[0])
    return _sequence(_codec(arguments[0], lowest))


def _fields(cls: type) -> dict[str, tuple[Any, int]]:
    """Each field's annotation, and the lowest integer that it may hold."""
    hints, signed = get_type_hints(cls), _SIGNED.get(cls, ())
    # A codec cannot hold itself, so saved.py writes a snapshot's members one by one.
    names = (name for name in attrs.fields_dict(cls) if cls not in get_args(hints[name]))
    return {name: (hints[name], -_LIMIT if name in signed else 0) for name in names}


def _expect_all(kind: type, column: list[Any]) -> Sequence[Any]:
    if {*map(type, column)} <= {kind}:
        return column
    return list_of(lambda value: expect(kind, value))(column)


def _integers(lowest: int, limit: int) -> ColumnReader:
    def read(column: list[Any]) -> Sequence[int]:
        if {*map(type, column)} == {int} and lowest <= min(column) and max(column) < limit:
            return column
        return list_of(untrusted.integer(lowest, limit))(column)

    return read


def _choice(choices: tuple[str, ...]) -> _Codec:
    def read(value: object) -> object:
        if value not in choices:
            raise unexpected(value, f"one of {', '.join(choices)}")
        return value

    return _Codec(_as_is, list_of(read))


def _with_gaps(read: ColumnReader, gap: object, filling: object) -> ColumnReader:
    def read_the_rest(column: list[Any]) -> Sequence[Any]:
        if not (gaps := column.count(gap)):
            return read(column)
        if gaps == len(column):
            return [filling] * gaps
        rows = [row for row, value in enumerate(column) if value is not gap]
        values = iter(_read_at(read, [column[row] for row in rows], lambda at: (rows[at],)))
        return [filling if value is gap else next(values) for value in column]

    return read_the_rest


def _nullable(inner: _Codec) -> _Codec:
    return _Codec(
        lambda value: None if value is None else inner.write(value),
        _with_gaps(inner.read, None, None),
    )


def _sequence(item: _Codec) -> _Codec:
    def read(column: list[Any]) -> list[tuple[Any, ...]]:
        starts = [0, *accumulate(map(len, _expect_all(list, column)))]

        def keys_of(at: int) -> tuple[int, int]:
            row = bisect_right(starts, at) - 1
            return row, at - starts[row]

        items = tuple(_read_at(item.read, list(chain.from_iterable(column)), keys_of))
        return [items[start:end] for start, end in pairwise(starts)]

    def write(values: Iterable[Any]) -> list[Any]:
        return list(values if item.write is _as_is else map(item.write, values))

    return _Codec(write, read)


def _pair(first: _Codec, second: _Codec) -> _Codec:
    def check(value: object) -> None:
        if type(value) is not list or len(value) != 2:
            raise unexpected(value, "a list of two")

    def read(column: list[Any]) -> list[tuple[Any, Any]]:
        if {*map(type, column)} != {list} or {*map(len, column)} != {2}:
            list_of(check)(column)
        firsts, seconds = (list(map(itemgetter(side), column)) for side in (0, 1))
        return list(zip(first.read(firsts), second.read(seconds), strict=True))

    if first.write is second.write is _as_is:  # `json` writes a tuple as a list.
        return _Codec(_as_is, read)
    return _Codec(lambda pair: [first.write(pair[0]), second.write(pair[1])], read)


def _mapping(key: Any, value: Any) -> _Codec:
    """An object where the keys are strings, else a list of pairs."""
    if key is str:
        write, read = _codec(value).write, untrusted.object_of(lambda item: from_json(value, item))
        return _Codec(
            lambda mapping: {name: write(item) for name, item in mapping.items()},
            list_of(lambda document: FrozenDict(read(document))),
        )
    pairs = _sequence(_pair(_codec(key), _codec(value)))
    return _Codec(
        lambda mapping: pairs.write(mapping.items()),
        lambda column: list(map(FrozenDict, pairs.read(column))),
    )


def _record(cls: type) -> _Codec:
    fields = {name: _codec(*field) for name, field in _fields(cls).items()}
    optional = defaults(cls)

    def write(value: object) -> dict[str, Any]:
        return {
            name: field.write(item)
            for name, field in fields.items()
            if (item := getattr(value, name)) != optional.get(name, attrs.NOTHING)
        }

    def read_field(name: str, documents: list[Any]) -> Sequence[Any]:
        read = fields[name].read
        try:
            column = list(map(itemgetter(name), documents))
        except KeyError:
            column = [document.get(name, _ABSENT) for document in documents]
            if name not in optional:
                raise Fault("is missing").under(column.index(_ABSENT), name) from None
            read = _with_gaps(read, _ABSENT, optional[name])
        return _read_at(read, column, lambda row: (row, name))

    def by_keyword(*values: object) -> object:
        return cls(**dict(zip(fields, values, strict=True)))

    make = by_keyword if any(field.kw_only for field in attrs.fields(cls)) else cls

    def read(documents: list[Any]) -> list[Any]:
        if not _expect_all(dict, documents):
            return []
        return list(map(make, *(read_field(name, documents) for name in fields)))

    return _Codec(write, read)


def _table(cls: type) -> _Codec:
    """Many records as one object of columns, which spells each key and each name once."""
    columns = {name: _column(*field) for name, field in _fields(cls).items()}
    optional = defaults(cls)

    def write(rows: Sequence[Any]) -> dict[str, Any]:
        cells = {name: list(map(attrgetter(name), rows)) for name in columns}
        return {
            name: columns[name].write(column)
            for name, column in cells.items()
            if name not in optional or column.count(optional[name]) < len(column)
        }

    def read(document: object) -> tuple[Any, ...]:
        present = expect(dict, document)
        cells = {
            name: member(present, name, column.read)
            for name, column in columns.items()
            if name in present or name not in optional
        }
        length = len(next(iter(cells.values())))
        for name, column in cells.items():
            if len(column) != length:
                raise Fault(f"has {len(column)} rows, not {length}").under(name)
        # Slot by slot, which is faster than a frozen class's `__init__`.
        rows: tuple[Any, ...] = tuple(map(object.__new__, repeat(cls, length)))
        for name in columns:
            values = cells[name] if name in cells else repeat(optional[name])
            deque(map(getattr(cls, name).__set__, rows, values), maxlen=0)
        return rows

    return _Codec(write, list_of(read))


def _column(hint: Any, lowest: int) -> _Codec:
    """Integers as they are; anything else as its distinct values and an index into them."""
    cell = _codec(hint, lowest)

    def read_cells(document: object) -> Sequence[Any]:
        return cell.read(expect(list, document))

    def write(column: list[Any]) -> dict[str, Any]:
        values: dict[Any, int] = {}
        index = [values.setdefault(each, len(values)) for each in column]
        return {"values": list(map(cell.write, values)), "index": index}

    def read(document: object) -> list[Any]:
        values = member(document, "values", read_cells)
        index = member(document, "index", lambda at: _integers(0, len(values))(expect(list, at)))
        return list(map(values.__getitem__, index))

    return _Codec(_as_is, read_cells) if hint in (int, int | None) else _Codec(write, read)
