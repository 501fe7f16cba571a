"""The files that a subcommand is given, as one snapshot."""

from __future__ import annotations

from collections.abc import Sequence

from benchlib.analysis.merge import Merger
from benchlib.formats.reading import load
from benchlib.model.snapshot import Snapshot


def load_merged(paths: Sequence[str]) -> Snapshot:
    """One file as it is, or several merged, with one file's timeline in memory at a time."""
    if len(paths) == 1:
        return load(paths[0])
    merger = Merger()
    for path in paths:
        merger.add(load(path), str(path))
    return merger.result()
