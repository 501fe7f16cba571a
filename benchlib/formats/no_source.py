"""A run as `--no-source` writes it: names, line numbers, build options and figures."""

from __future__ import annotations

import os
from typing import Any

import attrs

from benchlib.formats.schema import from_json, to_json
from benchlib.model.redaction import anonymous, disguised
from benchlib.model.snapshot import Snapshot


def without_source(snapshot: Snapshot) -> Snapshot:
    lines = tuple(attrs.evolve(line, text=None) for line in snapshot.lines)
    document = to_json(Snapshot, attrs.evolve(anonymous(snapshot), lines=lines))
    stripped: Snapshot = from_json(Snapshot, _without_folders(document))
    return attrs.evolve(stripped, members=tuple(map(without_source, snapshot.members)))


def _without_folders(value: Any, key: str = "") -> Any:
    """JSON with the folder of each `file` disguised, wherever in the model that is."""
    if isinstance(value, dict):
        return {name: _without_folders(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        are_numbers = {*map(type, value)} <= {int, type(None)}  # As most of a timeline is.
        return list(value) if are_numbers else [_without_folders(item, key) for item in value]
    if isinstance(value, str) and key in ("file", "files"):
        folder, name = os.path.split(value)
        return os.path.join(disguised(folder), name)
    return value
