"""The figures that only some records have, such as a launch's buffers.

A field of `Command`, `Wait` or `ObjectCall` is all the declaration that one needs. A hook then
says `NOTE_FIGURE(node, field, value)`, and the field's annotation says how that integer is read:
as it is, as one more item of a tuple, or as an index into a `Literal`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

from benchlib.intercept.records import DETAIL, figure_of


@cache
def _fields(cls: type) -> dict[int, tuple[str, Any]]:
    return {figure_of(name): (name, hint) for name, hint in get_type_hints(cls).items()}


def read(cls: type, details: Iterable[bytes]) -> dict[str, Mapping[int, Any]]:
    """For each field of `cls` that the details have, its values by the id of the record."""
    fields, found = _fields(cls), defaultdict[int, dict[int, Any]](dict)
    tuples = {figure for figure, (_, hint) in fields.items() if get_origin(hint) is tuple}
    for id, figure, value in DETAIL.iter_unpack(b"".join(details)):
        values = found[figure]
        values[id] = (*values.get(id, ()), value) if figure in tuples else value
    return {
        name: _as_annotated(hint, found[figure])
        for figure, (name, hint) in fields.items()
        if figure in found
    }


def _as_annotated(hint: Any, values: dict[int, Any]) -> dict[int, Any]:
    """Equal values become one object, which saves a tuple for each launch."""
    meanings = get_args(hint) if get_origin(hint) is Literal else {v: v for v in values.values()}
    return dict(zip(values, map(meanings.__getitem__, values.values()), strict=True))
