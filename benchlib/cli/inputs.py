"""The files that a subcommand is given, as one snapshot."""

from __future__ import annotations

import os
from collections.abc import Sequence

from benchlib.analysis.compare.merge import Merger
from benchlib.formats.reading import load, read_file
from benchlib.model.snapshot import Snapshot
from benchlib.runtime.background import no_collection

FILES_A_PROCESS = 50
"""With fewer than these, another process does not pay for its start."""
MAX_PROCESSES = 8


def load_totals(path: str) -> Snapshot:
    """A saved run's timeline is only counted, which saves most of the time."""
    return read_file(path, timeline=False)


def load_merged(paths: Sequence[str]) -> Snapshot:
    """One file as it is, or several merged. Many are read on several cores."""
    if len(paths) == 1:
        return load(paths[0])
    processes = min(len(paths) // FILES_A_PROCESS, os.cpu_count() or 1, MAX_PROCESSES)
    if processes < 2:
        return _merge(paths)[0]

    from concurrent.futures import ProcessPoolExecutor

    merger = Merger()
    with ProcessPoolExecutor(processes) as pool, no_collection():
        for part, origins in pool.map(_merge, (paths[at::processes] for at in range(processes))):
            merger.add(part, origins)
        return merger.result()


def _merge(paths: Sequence[str]) -> tuple[Snapshot, dict[str, str]]:
    merger = Merger()
    with no_collection():
        for path in paths:
            merger.add(load_totals(path), str(path))
        return merger.result(), merger.origins
