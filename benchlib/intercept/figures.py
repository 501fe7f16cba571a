"""The figures that only some records have, such as a launch's buffers.

A field of `Command`, `Wait` or `ObjectCall` is all the declaration that one needs. A hook then
says `NOTE_FIGURE(node, field, value)`, and the field's annotation says how that integer is read:
as it is, as one more item of a tuple, or as an index into a `Literal`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

import attrs

from benchlib.model.timeline import Command, ObjectCall, Wait

_FIELDS = (field.name for cls in (Command, Wait, ObjectCall) for field in attrs.fields(cls))
NAMES = tuple(dict.fromkeys(("after", *_FIELDS)))
"""A figure's number is its place here. The first is `records.AFTER`."""

_hints = cache(get_type_hints)


def read(cls: type, details: Iterable[bytes]) -> dict[str, Mapping[int, Any]]:
    """For each field of `cls` that the details have, its values by the id of the record."""
    triples, hints = iter(memoryview(b"".join(details)).cast("q")), _hints(cls)
    found: list[dict[int, Any]] = [{} for _ in NAMES]
    is_tuple = [get_origin(hints.get(name)) is tuple for name in NAMES]
    for id, figure, value in zip(triples, triples, triples, strict=True):
        values = found[figure]
        values[id] = (*values.get(id, ()), value) if is_tuple[figure] else value
    return {
        name: _as_annotated(hints[name], values)
        for name, values in zip(NAMES, found, strict=True)
        if values and name in hints
    }


def _as_annotated(hint: Any, values: dict[int, Any]) -> dict[int, Any]:
    """Equal values become one object, which saves a tuple for each launch."""
    meanings = get_args(hint) if get_origin(hint) is Literal else {v: v for v in values.values()}
    return dict(zip(values, map(meanings.__getitem__, values.values()), strict=True))
