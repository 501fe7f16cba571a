"""Which rank of a parallel job this process is, and a file name that is its alone."""

from __future__ import annotations

import os
import re
from collections.abc import Set
from string import Formatter
from typing import TYPE_CHECKING

from benchlib.model.errors import BenchlibError

if TYPE_CHECKING:
    from benchlib.model.process import Process

# The variables for the rank and for the number of ranks. Slurm comes last: under mpiexec, every
# rank on a node inherits the SLURM_PROCID of the daemon that started it.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMI_ID", "PMI_SIZE"),  # MPICH with -pmi-port
    ("PALS_RANKID", "PMI_SIZE"),
    ("ALPS_APP_PE", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_JOBS = (
    *("SLURM_ARRAY_JOB_ID", "PMIX_NAMESPACE", "PALS_APID", "FLUX_JOB_ID", "SLURM_JOB_ID"),
    "PMI_SIZE",  # MPICH names no job, but one of another size is another.
)
_SPAWNED = ("OMPI_PARENT_PORT", "PMI_SPAWNED")
"""Set by `MPI_Comm_spawn`, whose processes have ranks from 0 again."""
_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_EXTENSIONS = re.compile(r"(?<=[^/\\])(\.[A-Za-z]\w*)+$|$")


def rank() -> int | None:
    """This process's rank, or None if no launcher started it."""
    return _position()[0]


def job() -> str:
    """What the launcher calls the job. In a PMIx namespace, "@2" numbers a spawned part of it."""
    return next(filter(None, map(os.environ.get, _JOBS)), "").partition("@")[0]


def output_path(
    template: str, *, of: Process | None = None, child: bool = False, suffix: str = ""
) -> str:
    """`template` with {rank}, {pid} and {host} filled in: those `of` a process, or of this one.

    Where that would not tell this process from the job's others, the name gains "-rank3" before
    its extensions, that of a task of a Slurm array "-task7", that of a pytest-xdist worker "-gw0",
    and that of a `child` or a spawned process "-pid1234". The `suffix` comes after those.
    """
    import socket

    number, pid = (of.rank, of.pid) if of else (rank(), os.getpid())
    values = {"rank": number or 0, "pid": pid, "host": socket.gethostname()}
    try:
        used = {field for _, field, _, _ in Formatter().parse(template) if field is not None}
        if unknown := used - values.keys():
            raise ValueError(f"{{{min(unknown)}}} is unknown")
        path = template.format_map(values)
    except (ValueError, LookupError) as error:
        raise BenchlibError(
            f"{template}: {error}. The placeholders are {{rank}}, {{pid}} and {{host}}; "
            "write a brace itself twice."
        ) from None
    if path.startswith(_STREAMS) or (os.path.exists(path) and not os.path.isfile(path)):
        return path
    tag = place(child, template, used, of) + suffix
    return _EXTENSIONS.sub(lambda match: tag + match[0], template, count=1).format_map(values)


def place(
    child: bool, template: str = "", used: Set[str] = frozenset(), of: Process | None = None
) -> str:
    """What tells this process from the job's others, beyond a name and the placeholders in it."""
    tag, (number, size) = "", _position()
    if of and of.rank != number:  # The program has started a job of its own.
        number, size = of.rank, None
    # Processes on different hosts can have the same pid.
    is_unique = used >= {"pid", "host"}
    # A script may have put the task's number into the name itself.
    named = [int(digits) for digits in re.findall("[0-9]+", template)[-1:]]
    if (task := _number("SLURM_ARRAY_TASK_ID")) not in (None, *named) and not is_unique:
        tag += f"-task{task}"
    if number is not None and size != 1 and "rank" not in used and not is_unique:
        tag += f"-rank{number}"
    if (worker := os.environ.get("PYTEST_XDIST_WORKER", "")).isalnum() and "pid" not in used:
        tag += f"-{worker}"
    is_spawned = any(os.environ.get(variable, "0") != "0" for variable in _SPAWNED)
    if (child or is_spawned) and "pid" not in used:
        tag += f"-pid{of.pid if of else os.getpid()}"
    return tag


def _position() -> tuple[int | None, int | None]:
    """The rank, and the number of ranks where the launcher tells it."""
    for rank_variable, size_variable in _LAUNCHERS:
        number, size = _number(rank_variable), _number(size_variable)
        # sbatch sets SLURM_PROCID=0 for the job's script itself; only srun starts a step.
        batch_script = rank_variable == "SLURM_PROCID" and number == 0 and size is None
        if number is not None and not batch_script:
            return number, size if number == 0 else None
    return None, None


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None
