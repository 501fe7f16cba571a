"""Bill the wall and device time of a PyOpenCL program to a tree of accounts.

    with bill_to("kernel/upload"):
        cl.enqueue_copy(queue, buffer, host)
    benchlib.print()

What is in `__all__` here and in `benchlib.analysis` is public, and so is `print`. All else is not.
"""

from typing import TYPE_CHECKING

from benchlib import analysis as analysis
from benchlib.accounts.block import bill_to
from benchlib.accounts.current import add_work, current_account, paused
from benchlib.accounts.decorators import bill_iter, billed
from benchlib.api import (
    Benchmark,
    capture,
    disable,
    enable,
    flush,
    get_benchmark,
    lap,
    name_queue,
    reset,
    save,
    snapshot,
    track,
    use_benchmark,
)
from benchlib.api import print as print
from benchlib.integrations.environment import apply_environment as _apply_environment
from benchlib.model import VERSION as _VERSION
from benchlib.model.errors import BenchlibError, BenchlibWarning, FormatError
from benchlib.runtime.imports import load_on_first_use as _load_on_first_use

__version__ = _VERSION

# `print` is left out, so that `from benchlib import *` leaves the builtin alone.
__all__ = [
    "Account",
    "BenchlibError",
    "BenchlibWarning",
    "Benchmark",
    "BudgetExceeded",
    "FormatError",
    "Snapshot",
    "add_work",
    "bill_iter",
    "bill_to",
    "billed",
    "budget",
    "capture",
    "current_account",
    "diff",
    "disable",
    "enable",
    "flush",
    "gather",
    "get_benchmark",
    "lap",
    "load",
    "merge",
    "name_queue",
    "observe",
    "paused",
    "reset",
    "save",
    "snapshot",
    "track",
    "use_benchmark",
    "worker",
]

# These load on first use, which keeps attrs and the model out of `import benchlib`.
if TYPE_CHECKING:
    from benchlib.analysis.compare.diff import diff
    from benchlib.analysis.compare.merge import merge
    from benchlib.formats.reading import load
    from benchlib.integrations.budget import BudgetExceeded, budget
    from benchlib.integrations.mpi import gather
    from benchlib.integrations.observers import observe
    from benchlib.integrations.workers import worker
    from benchlib.model.account import Account
    from benchlib.model.snapshot import Snapshot
else:
    _load_on_first_use(
        globals(),
        {
            "analysis.compare.diff": "diff",
            "analysis.compare.merge": "merge",
            "formats.reading": "load",
            "integrations.budget": "BudgetExceeded budget",
            "integrations.ipython": "load_ipython_extension unload_ipython_extension",
            "integrations.mpi": "gather",
            "integrations.observers": "observe",
            "integrations.workers": "worker",
            "model.account": "Account",
            "model.snapshot": "Snapshot",
        },
    )


_apply_environment()
