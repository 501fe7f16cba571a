"""The ranks' snapshots on one rank, through a communicator that the program brings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from benchlib.api import get_benchmark

if TYPE_CHECKING:
    from benchlib.model.snapshot import Snapshot


class Communicator(Protocol):
    """The part of `mpi4py.MPI.Comm` that `gather` uses."""

    def Get_rank(self) -> int: ...

    def gather(self, sendobj: Any, root: int = ...) -> list[Any] | None: ...


def gather(comm: Communicator, root: int = 0) -> Snapshot | None:
    """The merged snapshot of all ranks on `root`, and None elsewhere. All must call it."""
    if not hasattr(comm, "gather"):
        raise TypeError(f"gather() takes an mpi4py communicator, not {type(comm).__name__}")
    own = get_benchmark().snapshot(timeline=False)
    # Imported after the snapshot, so that loading them is not billed to the program.
    from benchlib.analysis.compare.merge import merge
    from benchlib.analysis.family import ready_to_merge

    # A launcher's rank is preferred: it is the same in every communicator, and in saved files.
    if len(own.processes) == 1 and own.processes[0].rank is None:
        own = own._with(rank=comm.Get_rank())
    snapshots = comm.gather(ready_to_merge(own), root=root)
    return None if snapshots is None else merge(snapshots)
