"""The files that a subcommand is given, as one snapshot."""

from __future__ import annotations

import glob
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs

from benchlib.analysis.compare.members import MAX_MEMBERS, Members, foremost
from benchlib.analysis.compare.merge import Merger
from benchlib.formats.reading import load, read_file
from benchlib.model.snapshot import Snapshot
from benchlib.model.units import count
from benchlib.render.text import visible
from benchlib.runtime.background import no_collection
from benchlib.runtime.faults import tell

FILES_A_PROCESS = 50
"""With fewer than these, another process does not pay for its start."""
MAX_PROCESSES = 8
MAX_NAMED = 8


def matching(pattern: str) -> list[str]:
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))


def expanded(patterns: Sequence[str]) -> list[str]:
    """Windows' shells leave patterns to the program. One without a match stays, for its error."""
    return [path for pattern in patterns for path in matching(pattern) or [pattern]]


def load_totals(path: str) -> Snapshot:
    """Loads a file without a saved run's timeline, which takes most of the time."""
    return read_file(path, timeline=False)


def load_merged(paths: Sequence[str], format: str | None = None) -> Snapshot:
    """One file as it is, or several merged. Many are read on several cores.

    If the `format` to be written has a use for members, their files are read again, whole.
    """
    if len(paths) == 1:
        return load(paths[0])
    snapshot, origins = _merge_all(paths)
    for warning in _mixed_runs(snapshot, origins):
        tell(visible(warning))
    # A large job's merged file stays small, and is made in little memory.
    timelines = format in ("html", "chrome") or (format == "json" and len(paths) <= MAX_MEMBERS)
    members, wanted = Members(), foremost(snapshot.processes) if timelines else []
    for path in dict.fromkeys(origins[process.id] for process in wanted):
        if os.path.isfile(path):  # A pipe is empty by now.
            members.add(load(path))
    return attrs.evolve(snapshot, members=members.result())


def _mixed_runs(snapshot: Snapshot, origins: dict[str, str]) -> Iterator[str]:
    """Warnings of files from an earlier run: a later one leaves its children's and extra ranks'."""
    latest_job: dict[str, str] = {}
    latest_id: dict[tuple[str, str], str] = {}
    older: defaultdict[str, set[str]] = defaultdict(set)
    for process in sorted(snapshot.processes, key=lambda p: p.started or "", reverse=True):
        if (run := process.run) and (
            latest_job.setdefault(run.command, run.job) != run.job
            or latest_id.setdefault((run.command, run.place), run.id) != run.id
        ):
            older[run.command].add(origins[process.id])
    for command, files in older.items():
        named = ", ".join(sorted(files)[:MAX_NAMED]) + (", …" if len(files) > MAX_NAMED else "")
        yield (
            f"these files come from different runs of `{command}`, and were added up. "
            f"For the latest run alone, leave out {count(len(files), 'file')}: {named}"
        )


def _merge_all(paths: Sequence[str]) -> tuple[Snapshot, dict[str, str]]:
    processes = min(len(paths) // FILES_A_PROCESS, os.cpu_count() or 1, MAX_PROCESSES)
    if processes < 2:
        return _merge(paths)

    from concurrent.futures import ProcessPoolExecutor

    merger = Merger()
    with ProcessPoolExecutor(processes) as pool, no_collection():
        for part, origins in pool.map(_merge, (paths[at::processes] for at in range(processes))):
            merger.add(part, origins)
        return merger.result(), merger.origins


def _merge(paths: Sequence[str]) -> tuple[Snapshot, dict[str, str]]:
    merger = Merger()
    with no_collection():
        for path in paths:
            merger.add(load_totals(path), str(path), file=os.path.basename(path))
        return merger.result(), merger.origins
